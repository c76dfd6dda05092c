//! The reader, on real downloads.

use serde_json::Value;

use super::market_data;
use crate::support::picket;

#[tokio::test]
#[ignore = "needs PICKET_MARKET_DATA"]
async fn reference_data_files_read_as_expected() {
    let expected: Value =
        serde_json::from_slice(&std::fs::read(market_data("expected/summaries.json")).unwrap()).unwrap();
    assert_eq!(expected.as_object().unwrap().len(), 9);
    for (name, expected) in expected.as_object().unwrap() {
        let file =
            picket(&["bars", "check", market_data(name).to_str().unwrap(), "--skip-invalid", "--json"]).await.json();
        for key in ["rows", "first", "last"] {
            assert_eq!(file[key], expected[key], "{name}");
        }
        assert!(name.ends_with(&format!("_{}.csv", file["timeframe"].as_str().unwrap())), "{name}");
        let lines =
            |key: &str| file[key].as_array().unwrap().iter().map(|it| it["line"].as_u64().unwrap()).collect::<Vec<_>>();
        // 31 bars leave their range and 3 have a zero price. One bar does both.
        assert_eq!(lines("invalid").len(), if name.starts_with("investing") { 33 } else { 0 }, "{name}");
        if name.contains("100x") {
            assert_eq!(lines("jumps"), [11, 20]);
        }
    }
}
