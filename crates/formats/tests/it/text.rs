//! Guessing, decoding and encoding text.

use std::io::read_to_string;

use bowline_formats::{Encoding, TextReader, decode_text, text_of};
use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1251};

/// Checks that `bytes` are read as `text` in `encoding`, both whole and as a stream.
#[track_caller]
fn assert_reads_as(bytes: &[u8], text: &str, encoding: Encoding) {
    let decoded = decode_text(bytes).unwrap();
    let end = &text[text.floor_char_boundary(text.len().saturating_sub(60))..];
    assert_eq!(decoded.encoding, encoding, "{end}");
    assert!(decoded.content == text, "{end}");
    assert!(read_to_string(TextReader::new(bytes).unwrap().unwrap()).unwrap() == text, "{end}");
}

#[test]
fn unicode_files_are_read_without_their_bom() {
    let text = "café €5\r\n";
    for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be] {
        assert_reads_as(&encoding.encode(&format!("\u{FEFF}{text}")).unwrap(), text, encoding);
    }
    for text in [text, "é", "€", "東京", "plain", "\x1b$Bescapes\x1b(B", ""] {
        assert_reads_as(text.as_bytes(), text, Encoding::Utf8);
    }
}

#[test]
fn one_windows_1252_character_is_enough() {
    assert_reads_as(b"caf\xE9 \x805\r\n", "café €5\r\n", Encoding::Windows1252);
    let values = "é|€|5€|€5|café|José|Müller|Zoë|Peña|São Paulo|Søren|Åsa|François|crème|à|naïve|Émile|Straße|Öl|\
                  œuvre|Þór|£5|20°C|5 µg|10 m²|½ cup|§ 5|© 2020|it’s|“hi”|a – b|1\u{a0}000";
    for value in values.split('|') {
        for text in [value.to_owned(), format!("name\n{value}\n"), format!("a;b\r\n{value};1\r\n")] {
            assert_reads_as(&Encoding::Windows1252.encode(&text).unwrap(), &text, Encoding::Windows1252);
        }
    }
}

#[test]
fn other_legacy_encodings_are_read_and_written_back() {
    for (codec, text) in [
        (SHIFT_JIS, "氏名,住所,部署\r\n山田太郎,東京都新宿区,営業部\r\n佐藤花子,大阪府大阪市,経理部\r\n"),
        (GBK, "姓名,城市,部门\r\n张伟,北京,销售部\r\n王芳,上海,财务部\r\n"),
        (WINDOWS_1251, "город\r\nМосква\r\n"),
    ] {
        let (bytes, ..) = codec.encode(text);
        assert_reads_as(&bytes, text, Encoding::Other(codec));
        assert_eq!(Encoding::Other(codec).encode(text).unwrap(), *bytes);
    }
}

#[test]
fn a_character_that_would_be_lost_is_refused() {
    assert_eq!(Encoding::Windows1252.encode("a→"), Err('→'));
    assert_eq!(Encoding::Other(WINDOWS_1251).encode("да é"), Err('é'));
    assert_eq!(Encoding::Other(SHIFT_JIS).encode("円 ¥"), Err('¥'));
}

#[test]
fn a_match_inside_a_character_is_recognised() {
    let shift_jis = Encoding::Other(SHIFT_JIS);
    let bytes = shift_jis.encode("a 表\\").unwrap();
    assert_eq!(bytes, b"a \x95\\\\");
    let starts: Vec<_> = (0..bytes.len()).filter(|&at| shift_jis.starts_character(&bytes, at)).collect();
    assert_eq!(starts, [0, 1, 2, 4]);
    assert!(!Encoding::Utf16Le.starts_character(b"a\0b\0", 1));
}

#[test]
fn binary_is_not_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..500).map(|_| random.u8(1..)).collect();
    for bytes in [&noise[..], b"text\0more", &[0; 64], b"\x01\0\x02\0\x03\0\x04\0"] {
        assert_eq!(text_of(bytes), None);
        assert!(TextReader::new(bytes).unwrap().is_none());
    }
}

#[test]
fn a_stream_decodes_characters_that_straddle_its_chunks() {
    for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be] {
        for shift in 0..4 {
            let text = "a".repeat(shift) + &"🌳".repeat(70_000);
            assert_reads_as(&encoding.encode(&format!("\u{FEFF}{text}")).unwrap(), &text, encoding);
        }
    }
}

#[test]
fn the_first_accent_can_come_anywhere_in_a_large_file() {
    for encoding in [Encoding::Utf8, Encoding::Windows1252] {
        for (before, after) in [(61_441, 9000), (65_534, 0), (65_535, 0), (65_535, 9000), (200_000, 0)] {
            let text = format!("{}é{}", "a".repeat(before), "b".repeat(after));
            assert_reads_as(&encoding.encode(&text).unwrap(), &text, encoding);
        }
    }
}

#[test]
fn a_file_that_mixes_utf8_and_latin1_is_read_rightly_wherever_they_meet() {
    for gap in [0, 5000, 200_000] {
        let filler = "plain\n".repeat(gap / 6);
        let text = format!("Zoë\n{filler}café\n");
        for (top, bottom) in
            [(Encoding::Utf8, Encoding::Windows1252), (Encoding::Windows1252, Encoding::Utf8)]
        {
            let bytes = [top.encode("Zoë\n"), top.encode(&filler), bottom.encode("café\n")]
                .map(Result::unwrap)
                .concat();
            assert_reads_as(&bytes, &text, decode_text(&bytes).unwrap().encoding);
        }
    }
    let text = "café\nthé\n“CAFÉ”\nCAFÉ”\n";
    assert_reads_as(&Encoding::Windows1252.encode(text).unwrap(), text, Encoding::Windows1252);
}

#[test]
fn one_comment_in_source_code_is_enough() {
    let mut wrong = Vec::new();
    for (label, comment) in [
        ("shift_jis", "設定を読む"),
        ("shift_jis", "日本語"),
        ("shift_jis", "テスト"),
        ("euc-jp", "設定を読み込む"),
        ("gbk", "读取配置文件"),
        ("big5", "讀取設定檔案"),
        ("euc-kr", "설정을 읽는다"),
        ("windows-1251", "привет"),
        ("koi8-r", "читаем настройки"),
        ("windows-1253", "διαβάζει τις ρυθμίσεις"),
        ("windows-1255", "קורא את ההגדרות"),
        ("windows-1256", "قراءة الإعدادات"),
        ("windows-874", "อ่านการตั้งค่า"),
        ("windows-1250", "Zażółć gęślą jaźń, było miło i ciepło"),
        ("windows-1250", "Příliš žluťoučký kůň úpěl ďábelské ódy"),
        ("windows-1254", "Ayarları okur ve değişiklikleri dosyaya yazar, çalışıyor"),
        ("windows-1252", "Größe der Straße, déjà vu, ação, «été»"),
    ] {
        let text = format!("int a = 1;\n// {comment}\nint b = 2;\n");
        let bytes = encoding_rs::Encoding::for_label(label.as_bytes()).unwrap().encode(&text).0;
        let read = decode_text(&bytes).unwrap();
        if read.content != text {
            wrong.push((label, comment, read.encoding.name()));
        }
    }
    assert_eq!(wrong, []);
}

#[test]
fn a_declared_encoding_holds_unless_the_file_is_utf8() {
    for head in [
        "# -*- coding: shift_jis -*-\n",
        "<?xml version=\"1.0\" encoding=\"Shift_JIS\"?>\n",
        "<html>\n<meta charset=sjis>",
    ] {
        assert_reads_as(head.as_bytes(), head, Encoding::Other(SHIFT_JIS));
        let text = format!("{head}円");
        assert_reads_as(&SHIFT_JIS.encode(&text).0, &text, Encoding::Other(SHIFT_JIS));
        assert_reads_as(text.as_bytes(), &text, Encoding::Utf8);
    }
}

#[test]
fn iso_2022_jp_is_known_by_its_escapes() {
    let bytes = b"key=\x1b$B@_Dj\x1b(B\n";
    let text = bowline_formats::decode_text(bytes).unwrap();
    assert_eq!(text.content, "key=設定\n");
    assert_eq!(text.encoding.encode(&text.content).unwrap(), bytes);
    assert!(!text.encoding.starts_character(bytes, 9), "the D is half of a character");
    let streamed = bowline_formats::TextReader::new(&bytes[..]).unwrap().unwrap();
    assert_eq!(std::io::read_to_string(streamed).unwrap(), text.content);
}
