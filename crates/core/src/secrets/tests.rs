use super::*;

/// Random-looking text, built here so that no scanner takes this file for a leak.
fn random(length: usize) -> String {
    "aB3dE7gH1jK9mN5pQ2sT8vW4yZ6".chars().cycle().take(length).collect()
}

fn masked(secrets: &Secrets, text: &str) -> String {
    let mut text = text.to_owned();
    secrets.redact(&mut text);
    let once = text.clone();
    secrets.redact(&mut text);
    assert_eq!(text, once, "masking twice changes nothing");
    text.replace(MASK, "#")
}

#[test]
fn keys_are_masked_by_their_shape() {
    let secrets = Secrets::default();
    let key = random(36);
    for prefix in
        ["ghp_", "sk-ant-api03-", "sk_live_", "xoxb-", "glpat-", "hf_", "npm_", "gldt-", "glc_", "pplx-"]
    {
        assert_eq!(masked(&secrets, &format!("é {prefix}{key}.")), "é #.", "{prefix}");
    }
    for few_digits in ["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", "glpat-KRWpk4Lz-4xZsq_FTvbn"] {
        assert_eq!(masked(&secrets, few_digits), "#");
    }
    for (form, expected) in [
        ("postgres://ann:KEY@db/app", "postgres://ann:#@db/app"),
        ("aws_secret_access_key = KEY", "aws_secret_access_key = #"),
        (r#"{"clientSecret": "KEY"}"#, r##"{"clientSecret": "#"}"##),
        ("curl -H 'Authorization: Bearer KEY'", "curl -H 'Authorization: Bearer #'"),
        ("https://a.example/?access_token=KEY&b=1", "https://a.example/?access_token=#&b=1"),
    ] {
        assert_eq!(masked(&secrets, &form.replace("KEY", &key)), expected);
    }
}

#[test]
fn a_private_key_is_masked_line_by_line_in_every_form() {
    let line = random(64);
    let pem =
        format!("-----BEGIN EC PRIVATE KEY-----\n{line}\n{line}\nAb12Cd==\n-----END EC PRIVATE KEY-----");
    let expected = "-----BEGIN EC PRIVATE KEY-----\n#\n#\n#\n-----END EC PRIVATE KEY-----";
    for line_end in ["\n", "\r\n", "\\n", "\n1234\t", "\nkeys/a.pem:7:"] {
        assert_eq!(
            masked(&Secrets::default(), &pem.replace('\n', line_end)),
            expected.replace('\n', line_end)
        );
    }
    assert!(!masked(&Secrets::default(), &pem[..150]).contains(&line[..40]));
}

#[test]
fn ordinary_code_is_left_alone() {
    for text in [
        "let token = lexer.next_token();",
        "password = os.environ['DB_PASSWORD']",
        "api_key: ${API_KEY}",
        "postgres://user:password@localhost/db",
        "http://localhost:3000?from=a@b.example",
        "commit 62e4018a95a2815f1a3b8fb0454482dd18bbf8b6",
        "class=\"sk-fading-circle-container-large\"",
        "npm_config_fetch_retry_maxtimeout2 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",
        "const OID_DIGEST_KEY = '1.2.840.113549.1.9.4';",
        "let idToken = process.env.NPM_ID_TOKEN; npm_config_OPTION_NAME_HERE",
        "E_BAD_KEY = 0x8004101F,",
        "token: Base64UrlEncodedToken,",
        "if line == \"-----BEGIN PRIVATE KEY-----\" { parse_the_rest_of_it() }",
    ] {
        assert_eq!(masked(&Secrets::default(), text), text);
    }
}

#[test]
fn a_file_of_secrets_keeps_its_settings_readable() {
    let file = format!(
        "PORT=3000\r\nexport DB_PASSWORD='postgres' # local\nMAILER={}\n# OLD_TOKEN=correct horse battery\n\
         URL=mysql://app:p%40ssw0rd!@db/app\nDB=\"Server=db;Password=Tr0ub4dor\"\nKEY_FILE=./a.pem\nAPI_KEY=\n",
        random(24)
    );
    let secrets = Secrets::default();
    secrets.clone().learn_file(&file);
    let expected = "PORT=3000\r\nexport DB_PASSWORD='#' # local\nMAILER=#\n# OLD_TOKEN=#\n\
                    URL=mysql://app:#@db/app\nDB=\"Server=db;Password=#\"\nKEY_FILE=./a.pem\nAPI_KEY=\n";
    assert_eq!(masked(&secrets, &file), expected);
    assert_eq!(masked(&secrets, "postgres refused p@ssw0rd! and Tr0ub4dor"), "postgres refused # and #");
}

#[test]
fn a_short_password_is_masked_without_its_name_too() {
    let secrets = Secrets::default();
    secrets.learn_file("DB_PASSWORD=hunter2\nJWT_SECRET=topsecretvalue\nPASSWORD_HASH=sha256\n");
    assert_eq!(masked(&secrets, "hunter2\ntopsecretvalue\nsha256 hunter22"), "#\n#\nsha256 hunter22");
}

#[test]
fn a_password_of_letters_or_with_dots_is_masked_wherever_it_is_a_word() {
    for password in ["swordfish", "Tiger", "wait...what", "soon...", "a***b1", "maxxxx9", "$ecret", "731904"]
    {
        for line in ["DB_PASSWORD=#", "JWT_SECRET='#'", "URL=postgres://app:#@db/x", "db:5432:*:ann:#"] {
            let secrets = Secrets::default();
            secrets.learn_file(&line.replace('#', password));
            for text in [line, "#", "mysql -p# db", "\x1b[01;31m#", r"a\n#"] {
                assert_eq!(masked(&secrets, &text.replace('#', password)), text, "{password} in {line}");
            }
        }
    }
    let secrets = Secrets::default();
    let plain = format!("API_KEY=sk-...\nTOKEN=xxxx\nCACHE_KEY=deps-{}\nswordfishes postgres", random(24));
    secrets.learn_file(&format!("A_PASS=swordfish\nB_PASS=postgres\n{plain}"));
    assert_eq!(masked(&secrets, &plain), plain);
}

#[test]
fn a_password_is_masked_whatever_it_starts_with_or_its_name_ends_in() {
    let passwords = "/slash-pass1 ./dot/pass [x9Lq2] <otter> {heron} %walrus your_mum_99 your-turn =equal heron7 readonly";
    for password in passwords.split(' ') {
        for name in ["MQ_PASSWORD", "DB_PASSWORD_PROD", "DB_PASS_RO_2", "API_TOKEN_EU", "ENC_KEY"] {
            let secrets = Secrets::default();
            secrets.learn_file(&format!("{name}={password}"));
            assert_eq!(
                masked(&secrets, &format!("{name}={password} or {password}")),
                format!("{name}=# or #")
            );
        }
    }
    let plain = "A_PASSWORD=<password>\nB_KEY=your-key-here\nAPI_KEY=your_openai_api_key\nC_PASS={{ vault }}\n\
                 D_PASSWORD=/run/secrets/db\nSSH_KEY=~/.ssh/deploy\nINIT_PWD=/usr\nE_SECRET=[]\n";
    let secrets = Secrets::default();
    secrets.learn_file(&format!("{plain}PASSWORD_ENCODER=bcrypt\nTOKEN_STORE=memory"));
    assert_eq!(masked(&secrets, &format!("{plain}bcrypt memory")), format!("{plain}bcrypt memory"));
}

#[test]
fn a_password_that_something_is_called_by_is_masked_only_after_its_name() {
    for (file, path) in [
        ("DB_USER=shop\nDB_PASSWORD=#", "src"),
        ("DB_PASSWORD=#\nDB_NAME=shop_dev", "src"),
        ("URL=postgres://shop:#@db/x", "src"),
        ("URL=postgres://ann:#@db/shop", "src"),
        ("DB_PASSWORD=#", "shop.py"),
    ] {
        let secrets = Secrets::default();
        secrets.learn_file(&format!("{}\nA_PASS=otter", file.replace('#', "shop")));
        secrets.learn_labels([path, "otters"]);
        assert_eq!(masked(&secrets, &file.replace('#', "shop")), file);
        assert_eq!(masked(&secrets, "import shop.util, otter"), "import shop.util, #");
    }
}

#[test]
fn a_password_of_letters_is_found_in_a_configuration_file() {
    let plain = "pass: first\npassword_label: Secret word\nadmin_password: !vault x\npassword: ${DB}\n";
    let file = format!("db:\n  password: swordfish\n  smtp_pass = 'two words'\n{plain}");
    let secrets = Secrets::default();
    secrets.learn_configuration(&file);
    assert_eq!(masked(&secrets, &file), format!("db:\n  password: #\n  smtp_pass = '#'\n{plain}"));
}

#[test]
fn a_quoted_password_may_look_like_syntax_and_code_is_no_password() {
    let secrets = Secrets::default();
    let file = "password: \"!wolf(7)den\"\n";
    let code = "zxcvbn-password: ^4.2.1\nreset_password: https://a.example/reset\n";
    secrets.learn_configuration(&format!("{file}{code}"));
    assert_eq!(masked(&secrets, file), "password: \"#\"\n");
    assert_eq!(masked(&secrets, code), code);
    for (value, is_secret) in [
        ("my.password.2024", true),
        ("correct.horse/battery", true),
        ("Autumn(2024)", true),
        ("k9(Xq2!mZ7)", true),
        ("[tiger99", true),
        ("Text(9fTq2zLm)", true),
        ("Xk((9fTq2z)", true),
        ("'%env(DATABASE_PASSWORD)%'", false),
        ("\"env(SMTP_PASS)\"", false),
        ("{ min = 8 }", false),
        ("varchar(255)", false),
        ("((db-password))", false),
    ] {
        let (secrets, line) = (Secrets::default(), format!("password = {value}\n"));
        secrets.learn_configuration(&line);
        assert_eq!(masked(&secrets, &line), if is_secret { "password = #\n" } else { &line }, "{value}");
    }
}

#[test]
fn a_file_that_is_named_like_a_password_does_not_unmask_it() {
    let secrets = Secrets::default();
    secrets.learn_file("DB_PASSWORD=summer2024");
    secrets.learn_file_names(["summer2024.jpg"]);
    assert_eq!(masked(&secrets, "log in with summer2024"), "log in with #");
}

#[test]
fn a_chosen_password_is_found_in_any_file() {
    for form in ["  password: #\n", "- POSTGRES_PASSWORD=#", "connect(passwd='#', port=1)"] {
        assert_eq!(masked(&Secrets::default(), &form.replace('#', "hunter2")), form);
    }
    for code in ["password = password2", "password: sha256.digest", "pass: 123456", "f(password=base64, a)"] {
        assert_eq!(masked(&Secrets::default(), code), code);
    }
}

#[test]
fn passwords_are_found_in_addresses_and_login_files() {
    for (line, expected) in [
        ("URL=postgres://app:s3cr/etPw@db/x", "URL=postgres://app:#@db/x"),
        ("DB=root:Wint3r@tcp(db:3306)/x", "DB=root:#@tcp(db:3306)/x"),
        ("db:5432:*:ann:Winter:25", "db:5432:*:ann:#"),
        ("machine a.example login ann password Winter25", "machine a.example login ann password #"),
        ("CDN=https://cdn.example:8443/lib@1.2", "CDN=https://cdn.example:8443/lib@1.2"),
        ("LIB=ssh://git@a.example:ann/lib@v1", "LIB=ssh://git@a.example:ann/lib@v1"),
        ("MAC=00:11:22:33:44:55", "MAC=00:11:22:33:44:55"),
    ] {
        let secrets = Secrets::default();
        secrets.learn_file(line);
        assert_eq!(masked(&secrets, line), expected);
    }
    assert!(is_secret_variable("URL", "mysql://ann:a/b@db/x"));
    assert_eq!(masked(&Secrets::default(), "password: Tr0ub4dor&3"), "password: #");
}

#[test]
fn overlapping_secrets_leave_nothing_between_them() {
    let secrets = Secrets::new(vec!["abcdefgh12".into(), "gh12345678".into(), "short".into()]);
    assert_eq!(masked(&secrets, "abcdefgh12345678 short"), "# short");
}

#[test]
fn no_text_breaks_the_rules() {
    let mut rng = fastrand::Rng::with_seed(16);
    let key = random(44);
    let pieces = ["é", "://", ":", "=", "@", "\"", "\\", "\n", " ", "token", "hf_", "-----END", &key];
    let pieces = [&pieces[..], &["-----BEGIN PRIVATE KEY-----", "Bearer ", "\":"]].concat();
    for _ in 0..2000 {
        let text: String = (0..rng.usize(..12)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        let secrets = Secrets::default();
        secrets.learn_file(&text);
        let mut shown = text.clone();
        secrets.redact(&mut shown);
        assert_eq!(shown.matches('\n').count(), text.matches('\n').count(), "{text:?}");
    }
}

#[test]
fn a_header_or_a_servers_setting_is_a_credential_unless_it_only_describes_one() {
    for name in ["AUTH_HEADER", "PAGERDUTY_ROUTING_KEY", "Authentication", "X-Project-Key", "sig", "api-key"]
    {
        assert!(super::is_credential_name(name), "{name}");
    }
    for name in ["x-portkey-provider", "TOKEN_LIMIT", "AUTH_TYPE"] {
        assert!(!super::is_credential_name(name), "{name}");
    }
}

#[test]
fn a_servers_setting_that_holds_a_plain_name_is_no_credential() {
    assert!(!super::is_credential("JIRA_PROJECT_KEY", "PLATFORM"));
    assert!(!super::is_credential("API_KEY_HEADER", "Authorization"));
    assert!(super::is_credential("AUTH_HEADER", "Bearer abcdefgh"));
    assert!(super::is_credential("PAGERDUTY_ROUTING_KEY", "3f9a1c7e5b2d48f0a6c4e8b1d7f3a5c9"));
}

#[test]
fn a_databases_password_may_hold_what_a_url_must_escape() {
    for password in ["p@ss/w0rdZ", "123/kQ9zLq"] {
        let mut line = format!("DATABASE_URL=postgres://app:{password}@db/shop");
        let secrets = Secrets::default();
        secrets.learn_file(&line);
        secrets.redact(&mut line);
        assert_eq!(line, format!("DATABASE_URL=postgres://app:{MASK}@db/shop"));
    }
}
