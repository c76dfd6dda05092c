//! The numeric columns besides a bar's own.

use serde_json::json;

use super::check;

#[test]
fn numeric_columns_follow_their_bars_and_the_rest_are_left_out() {
    let file = check(
        ",date,open,high,low,close,Funding Rate,<EPS>,sector,close_time,AdjOpen,hl2,Unnamed: 0
0,2024-01-04,1,1,1,1,-1e-4,\"1,200.5\",Tech,1704412799,1,1,0
1,2024-01-03,1,1,1,1,,tba,Tech,1704326399,1,1,1
2,2024-01-02,1,1,1,1,0.25,3,Tech,1704239999,1,1,2",
    );
    assert_eq!(
        json!(file.symbols[0].columns.0),
        json!({"eps": [3.0, null, 1200.5], "funding_rate": [0.25, null, -0.0001]})
    );
    assert!(file.invalid.is_empty() && file.notes.iter().any(|note| note.contains("eps") && note.contains("line 3")));
}

#[test]
fn a_symbol_has_its_files_columns_even_where_all_its_cells_are_blank() {
    let file = check("symbol,date,open,high,low,close,pe\nA,2024-01-02,1,1,1,1,\nB,2024-01-02,1,1,1,1,7");
    let columns: Vec<_> = file.symbols.iter().map(|reading| &reading.columns.0).collect();
    assert_eq!(json!(columns), json!([{"pe": [null]}, {"pe": [7.0]}]));
}

#[test]
fn only_the_first_64_are_kept() {
    let names: String = (1..=70).map(|at| format!(",factor_{at}")).collect();
    let file = check(&format!("date,open,high,low,close{names}\n2024-01-02,1,1,1,1{}", ",5".repeat(70)));
    assert_eq!(file.symbols[0].columns.0.len(), 64);
    assert!(file.notes.iter().any(|note| note.contains("from factor_65 on")));
}
