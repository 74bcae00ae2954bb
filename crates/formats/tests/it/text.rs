use std::io::read_to_string;

use bowline_formats::{Encoding, TextReader, text_of};

#[test]
fn every_encoding_gives_the_same_text() {
    let text = "café €5\r\n";
    for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be, Encoding::Windows1252] {
        for bom in [Vec::new(), encoding.encode("\u{FEFF}").unwrap_or_default()] {
            assert_eq!(
                text_of(&[bom, encoding.encode(text).unwrap()].concat()).unwrap(),
                text,
                "{encoding:?}"
            );
        }
    }
    assert_eq!(text_of(b"\xC3\xA9 and \xE9").unwrap(), "é and é");
    assert_eq!(text_of(b"").unwrap(), "");
    assert_eq!(Encoding::Windows1252.encode("a→"), Err('→'));
}

#[test]
fn binary_is_not_text() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise: Vec<u8> = (0..500).map(|_| random.u8(1..)).collect();
    for bytes in [&noise[..], b"text\0more", &[0; 64], b"\x01\0\x02\0\x03\0\x04\0"] {
        assert_eq!(text_of(bytes), None);
    }
}

#[test]
fn a_stream_decodes_characters_that_straddle_its_chunks() {
    for encoding in [Encoding::Utf8, Encoding::Utf16Le, Encoding::Utf16Be] {
        for shift in 0..4 {
            let text = "a".repeat(shift) + &"🌳".repeat(70_000);
            let bytes = encoding.encode(&format!("\u{FEFF}{text}")).unwrap();
            assert!(read_to_string(TextReader::new(&bytes[..]).unwrap().unwrap()).unwrap() == text);
        }
    }
    for (length, end) in [(65_535, "é".as_bytes()), (200_000, b"\xE9")] {
        let bytes = [&vec![b'a'; length], end].concat();
        assert!(read_to_string(TextReader::new(&bytes[..]).unwrap().unwrap()).unwrap().ends_with("aé"));
    }
}
