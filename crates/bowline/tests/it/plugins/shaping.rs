use super::*;

pub const WRITE_WORKBOOK: &str = r#"
import zipfile
main = 'http://schemas.openxmlformats.org/spreadsheetml/2006/main'
office = 'http://schemas.openxmlformats.org/officeDocument/2006/relationships'
def links(kind, target):
    return ('<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">'
            f'<Relationship Id="r1" Type="{office}/{kind}" Target="{target}"/></Relationships>')
with zipfile.ZipFile('final.xlsx', 'w') as book:
    book.writestr('[Content_Types].xml', '<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">'
        '<Override PartName="/xl/workbook.xml" ContentType="application/vnd.openxmlformats-officedocument.spreadsheetml.sheet.main+xml"/></Types>')
    book.writestr('_rels/.rels', links('officeDocument', 'xl/workbook.xml'))
    book.writestr('xl/_rels/workbook.xml.rels', links('worksheet', 'worksheets/sheet1.xml'))
    book.writestr('xl/workbook.xml', f'<workbook xmlns="{main}" xmlns:r="{office}"><sheets><sheet name="S" sheetId="1" r:id="r1"/></sheets></workbook>')
    book.writestr('xl/worksheets/sheet1.xml', f'<worksheet xmlns="{main}"><sheetData><row r="1"><c r="A1"><v>1</v></c></row></sheetData></worksheet>')
"#;

#[test]
fn a_project_plugin_adds_context_once_patches_requests_and_demands_a_file() {
    for api in APIS {
        let world = World::new();
        let at_prompt = json!({
            "hookEventName": "UserPromptSubmit",
            "dynamicContext": [{"id": "hint", "content": "one-shot-marker"}],
            "artifactContracts": [{"id": "workbook", "path": "final.xlsx"}],
        });
        let at_request =
            json!({"hookEventName": "PreModelRequest", "modelRequestPatch": {"maxOutputTokens": 1234}});
        let handlers = [
            ("UserPromptSubmit", specific(at_prompt)),
            ("PreModelRequest", specific(at_request)),
            ("Stop", command(COPY_TRANSCRIPT)),
        ];
        plug(&world, OURS, &handlers);
        world.write("book.py", WRITE_WORKBOOK).bowline(&["trust"]).exits(0);

        let model = provider([done(), bash("python3 book.py"), done()]);
        let ran = world.run(&model, api, &["Work", "--json", "--session", "s"]).exits(0);
        let requests = model.requests();
        let seen: Vec<_> =
            requests.iter().map(|it| (it.contains("one-shot-marker"), it.max_output_tokens())).collect();
        assert_eq!(seen, [(true, Some(1234)), (false, Some(1234)), (false, Some(1234))], "{api}");
        assert_has(requests[1].last_user_text().unwrap(), "final.xlsx");
        assert_eq!(
            (&ran.report()["outcome"], &ran.report()["corrections"]),
            (&json!("completed"), &json!(1))
        );
        let shown = world.bowline(&["sessions", "show", "s"]).exits(0).stdout;
        for transcript in [ran.stdout, shown, world.read("seen")] {
            assert_has(&transcript, "book.py");
            assert_lacks(&transcript, "one-shot-marker");
        }

        std::fs::remove_file(world.workspace().join("final.xlsx")).unwrap();
        world.run(&provider([done(), done(), done()]), api, &["Work"]).exits(3);
    }
}

#[test]
fn a_patch_cannot_replace_messages_or_tools() {
    let patch = json!({"messages": [], "tools": [], "temperature": 0.25});
    let fields =
        json!({"modelRequestPatch": patch, "systemPrompt": "house-style", "additionalContext": "just-now"});
    let (ran, model) = work(&hooked(&[("PreModelRequest", specific(fields))]), [done()], &[]);
    ran.exits(0).says("ignored messages, tools");
    let request = &model.requests()[0];
    assert_has(&request.system, "house-style");
    assert_eq!(request.body["temperature"], 0.25);
    assert!(
        request.contains("Work") && request.contains("just-now") && request.tool_names().contains(&"Bash")
    );
}

#[test]
fn one_plugins_hooks_share_their_entries_and_another_plugins_do_not() {
    let entry = |fields: Value| specific(json!({"dynamicContext": [fields]}));
    let set =
        |content| ("SessionStart", entry(json!({"id": "a", "content": content, "lifetime": "session"})));
    let world = hooked(&[set("from-mine"), ("PostToolUse", entry(json!({"id": "a", "clear": true})))]);
    plug(&world, "../state/plugins/other", &[set("from-other")]);
    let (_, model) = work(&world, [write("a", "x"), done()], &[]);
    let seen: Vec<_> =
        model.requests().iter().map(|it| (it.contains("from-mine"), it.contains("from-other"))).collect();
    assert_eq!(seen, [(true, true), (false, true)]);
}

#[test]
fn a_background_hook_adds_context_later_and_decides_nothing() {
    let late = r#"until [ -e go ]; do sleep 0.01; done; echo '{"continue": false, "hookSpecificOutput": {"additionalContext": "late-news"}}'"#;
    let world = hooked(&[("UserPromptSubmit", with(command(late), "async", true))]);
    let model = provider(Script::from(|request: &bowline_testkit::Received| match request.step() {
        _ if request.contains("late-news") => done(),
        0 => write("go", "x"),
        _ => bash("sleep 0.05"),
    }));
    world.run(&model, "chat", &["Work"]).exits(0);
    assert!(!model.requests()[0].contains("late-news"));
}

#[test]
fn a_background_hook_that_exits_2_wakes_the_session() {
    let handler = with(command("echo found-a-flaw >&2; exit 2"), "asyncRewake", true);
    let world = hooked(&[("UserPromptSubmit", with(handler, "rewakeMessage", "Review says:"))]);
    let (ran, model) = work(&world, [done(), done()], &[]);
    ran.exits(0);
    assert_has(model.requests()[1].last_user_text().unwrap(), "Review says:\n\nfound-a-flaw");
}
