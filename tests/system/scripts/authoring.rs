//! `strategy new`, `strategy check`, and the scripts that Picket ships.

use picket_trading::{Bar, Money};

use super::rig::{Rig, fills, sample};
use crate::support::{in_checkout, picket};

#[tokio::test]
async fn the_starter_passes_its_check_and_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let name = folder.path().join("idea").display().to_string();
    let file = format!("{name}.star");
    assert_eq!(picket(&["strategy", "new", &name, "--json"]).await.json()["file"], file);
    let report = picket(&["strategy", "check", &file]).await.success();
    assert!(report.contains("5031 daily bars") && report.contains("fast=10") && report.contains("entry"), "{report}");
    assert!(report.contains("compiles") && !report.contains("interpreter"), "{report}");

    std::fs::write(&file, "mine").unwrap();
    assert!(picket(&["strategy", "new", &file]).await.failure().contains("already exists"));
    assert_eq!(std::fs::read_to_string(&file).unwrap(), "mine");
}

#[tokio::test]
async fn check_shows_file_line_source_and_the_nearest_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("typo.star").display().to_string();
    assert!(picket(&["strategy", "check", &file]).await.failure().contains("cannot read the script"));
    for (line, advice) in [("smaa(10)", "`sma`"), ("sma(ctx.params.perod)", "`period`")] {
        std::fs::write(&file, format!("PARAMS = {{'period': 3}}\ndef on_bar(ctx):\n    {line}\n")).unwrap();
        let message = picket(&["strategy", "check", &file]).await.failure();
        assert!(["typo.star:3:", line, advice].iter().all(|part| message.contains(part)), "{message}");
    }
}

#[tokio::test]
async fn every_example_trades_on_the_sample_without_a_rejection() {
    let examples = std::fs::read_dir(in_checkout("examples")).unwrap();
    let paths = examples.map(|entry| entry.unwrap().path().display().to_string());
    let scripts: Vec<_> = paths.filter(|path| path.ends_with(".star")).collect();
    assert!(scripts.len() >= 6);
    for script in scripts {
        let trial = picket(&["strategy", "check", &script, "--json"]).await.json();
        assert!(trial["fills"].as_u64().unwrap() > 30 && trial["rejections"] == 0, "{trial}");
    }
}

#[test]
fn the_two_reference_examples_give_their_known_results() {
    let bars = sample();
    let Bar { close, .. } = bars[bars.len() - 1];
    for (source, count, profit) in [
        (include_str!("../../../examples/sma_cross.star"), 176, "5626.89573"),
        (include_str!("../../../examples/rsi_reversion.star"), 34, "6997.48411"),
    ] {
        let fills = fills(&Rig::new(&bars).play(source));
        let made: Money = fills.iter().map(|fill| fill.quantity * close - fill.quantity * fill.price).sum();
        assert_eq!((fills.len(), made.to_string().as_str()), (count, profit));
    }
}

#[test]
fn every_example_in_the_script_reference_runs() {
    let pages = [include_str!("../../../docs/scripts.md"), include_str!("../../../docs/indicators.md")];
    let blocks: Vec<_> = pages.iter().flat_map(|page| page.split("```python\n").skip(1)).collect();
    assert!(blocks.len() >= 4);
    let mut rig = Rig::new(&sample());
    for block in blocks {
        let source = block.split("```").next().unwrap();
        let outcome = rig.play(source);
        assert!(!fills(&outcome).is_empty() || !outcome.logs.is_empty(), "this does nothing:\n{source}");
    }
}
