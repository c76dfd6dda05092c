//! Follows the tutorial: saves its script, runs its commands and looks for the output that it shows.

use std::path::Path;

use crate::support::{PICKET, TestStack, in_time};

fn words(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn the_tutorial_works_as_written() {
    let stack = TestStack::start().await;
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(Path::new("sample-data").canonicalize().unwrap(), folder.path().join("sample-data"))
        .unwrap();
    let path = format!("{}:/usr/bin:/bin", Path::new(PICKET).parent().unwrap().display());

    let (mut printed, mut outputs_checked) = (String::new(), 0);
    for block in include_str!("../../../docs/tutorial.md").split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("python", script) => std::fs::write(folder.path().join("trend.star"), script).unwrap(),
            // The test's own stack stands in, so that it takes no fixed port or folder.
            ("sh", "picket up\n") => {}
            ("sh", commands) => {
                let mut shell = tokio::process::Command::from(picket_stack::command(Path::new("/bin/sh"), stack.env()));
                shell.args(["-ec", commands]).env("PATH", &path).current_dir(&folder).kill_on_drop(true);
                let output = in_time(commands, shell.output()).await.unwrap();
                assert!(output.status.success(), "{commands}{}", String::from_utf8_lossy(&output.stderr));
                printed = String::from_utf8(output.stdout).unwrap();
            }
            ("text", shown) => {
                assert!(words(&printed).contains(&words(shown)), "the tutorial shows\n{shown}\nbut got\n{printed}");
                outputs_checked += 1;
            }
            (kind, _) => panic!("a block of unknown kind {kind:?}"),
        }
    }
    assert!(outputs_checked >= 3 && folder.path().join("trend.html").exists());
}
