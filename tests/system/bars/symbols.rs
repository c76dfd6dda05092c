//! Many symbols: in one file, in a folder, and on the command line.

use picket_bar_files::{Contents, ReadOptions, Source, read, read_sources};
use picket_trading::MAX_SYMBOLS;
use serde_json::json;

use super::check;
use crate::api::caller::pluck;
use crate::support::*;

/// Each symbol with its days and closes.
fn closes(contents: &Contents) -> Vec<String> {
    let line = |reading: &picket_bar_files::Reading| {
        let bars = reading.bars.iter().map(|bar| format!(" {}={}", bar.time.date().day(), bar.close));
        reading.symbol.clone() + &bars.collect::<String>()
    };
    contents.symbols.iter().map(line).collect()
}

/// Of January 2024.
fn daily(days: &[u8], price: u32) -> String {
    let rows = days.iter().map(|day| format!("2024-01-{day:02},{price},{price},{price},{price}\n"));
    "date,open,high,low,close\n".to_owned() + &rows.collect::<String>()
}

fn folder_of(files: &[(&str, &str)]) -> (Folder, String) {
    let folder = Folder::new();
    let paths: Vec<_> = files.iter().map(|(name, text)| folder.file(name, text)).collect();
    let path = paths[0].rsplit_once('/').unwrap().0.into();
    (folder, path)
}

fn load(path: &str, symbol: Option<&str>, picked: &[&str]) -> Result<Contents, String> {
    let source = Source { symbol: symbol.map(String::from), path: path.into() };
    let picked: Vec<_> = picked.iter().map(ToString::to_string).collect();
    read_sources(&[source], Some(&picked[..]).filter(|picked| !picked.is_empty()), &ReadOptions::default())
        .map_err(|error| format!("{:#}", anyhow::Error::new(error)))
}

const LONG: &str = "date,ticker,open,high,low,close
2024-01-03,O,21,21,21,21
2024-01-02,LOW,10,10,10,10
2024-01-04,LOW,12,12,12,12
2024-01-04,O,22,22,22,22
2024-01-03,LOW,11,11,11,11
";

#[test]
fn every_way_to_hold_two_symbols_gives_the_same_two() {
    let by_ticker =
        "2024-01-02,10,10,10,10,,,,\n2024-01-03,11,11,11,11,21,21,21,21\n2024-01-04,12,12,12,12,22,22,22,22";
    let by_price = "2024-01-02,,10,,10,,10,,10\n2024-01-03,21,11,21,11,21,11,21,11\n2024-01-04,22,12,22,12,22,12,22,12";
    for text in [
        LONG.to_owned(),
        LONG.replace("ticker", "<TICKER>"),
        LONG.replace("ticker", "Name").replace("2024-01-0", "2024.01.0"),
        format!(
            "Ticker,LOW,LOW,LOW,LOW,O,O,O,O\nPrice,Open,High,Low,Close,Open,High,Low,Close\nDate,,,,,,,,\n{by_ticker}"
        ),
        format!(
            "Price,Close,Close,High,High,Low,Low,Open,Open\nTicker,O,LOW,O,LOW,O,LOW,O,LOW\nDate,,,,,,,,\n{by_price}"
        ),
        format!(",Close,Close,High,High,Low,Low,Open,Open\n,O,LOW,O,LOW,O,LOW,O,LOW\nDate,,,,,,,,\n{by_price}"),
        format!("Date,Close_O,Close_LOW,High_O,High_LOW,Low_O,Low_LOW,Open_O,Open_LOW\n{by_price}"),
        format!("Index,LOW.Open,LOW.High,LOW.Low,LOW.Close,O.Open,O.High,O.Low,O.Close\n{by_ticker}"),
    ] {
        let file = check(&text);
        assert_eq!(closes(&file), ["LOW 2=10 3=11 4=12", "O 3=21 4=22"], "{text}");
        assert_eq!((file.rows, file.invalid.len(), file.jumps.len()), (5, 0, 0), "{text}");
        assert!(file.symbols.iter().all(|reading| reading.columns.0.is_empty()), "{text}");
    }
}

#[test]
fn tickers_that_are_named_like_prices_are_still_tickers() {
    let tickers = ["C", "H", "L", "O"].map(|ticker| format!(",{ticker}").repeat(4)).concat();
    let (prices, cells) = (",Open,High,Low,Close".repeat(4), ",2,4,1,3".repeat(4));
    let file = check(&format!("Ticker{tickers}\nPrice{prices}\n2024-01-02{cells}"));
    assert_eq!(closes(&file), ["C 2=3", "H 2=3", "L 2=3", "O 2=3"]);
}

#[test]
fn a_row_without_a_symbol_belongs_to_the_only_one_and_is_invalid_among_several() {
    let one = "symbol,date,open,high,low,close\n,2024-01-02,1,1,1,1\nA,2024-01-03,1,1,1,1\n";
    assert_eq!(closes(&check(one)), ["A 2=1 3=1"]);
    let file = check(&format!("{one}B,2024-01-03,2,2,2,2"));
    assert_eq!(file.invalid[0].to_string(), "line 2: it names no symbol");
    assert_eq!(closes(&file), ["A 3=1", "B 3=2"]);
}

#[test]
fn the_whole_file_settles_the_dates_decimals_and_timeframe_of_each_symbol() {
    let (_folder, path) = folder_of(&[(
        "all.csv",
        "code;date;open;high;low;close
A;02/01/2024;1,250;1,250;1,250;1,250
A;09/01/2024;1,250;1,250;1,250;1,250
B;15/01/2024;2,5;2,5;2,5;2,5
B;16/01/2024;2,5;2,5;2,5;2,5",
    )]);
    let picked = load(&format!("{path}/all.csv"), Some("A"), &[]).unwrap();
    assert_eq!((closes(&picked), json!(picked.timeframe)), (vec!["A 2=1.25 9=1.25".into()], json!("1d")));
}

#[test]
fn five_thousand_symbols_are_the_most() {
    let long = |symbols| {
        let rows: String = (0..symbols).map(|at| format!("S{at},2024-01-02,1,1,1,1\n")).collect();
        read(format!("symbol,date,open,high,low,close\n{rows}").as_bytes(), &ReadOptions::default())
    };
    assert_eq!(long(MAX_SYMBOLS).unwrap().symbols.len(), 5_000);
    assert!(long(MAX_SYMBOLS + 1).unwrap_err().to_string().contains("more than 5000 symbols"));

    let tickers: String = (0..MAX_SYMBOLS).map(|at| format!(",{at:06}.KS").repeat(4)).collect();
    let [prices, cells] = [",Open,High,Low,Close", ",1.5,1.5,1.5,1.5"].map(|text| text.repeat(MAX_SYMBOLS));
    assert_eq!(check(&format!("Ticker{tickers}\nPrice{prices}\n2024-01-02{cells}")).symbols.len(), 5_000);
}

#[test]
fn a_folder_gives_its_stems_in_order_and_passes_over_other_files() {
    let (_folder, path) = folder_of(&[
        ("Z.csv", &daily(&[2, 3, 4], 1)),
        ("BRK.B.CSV", &daily(&[2, 9], 2)),
        ("M.txt", "symbol,date,open,high,low,close\nOTHER,2024-01-03 00:00+09:00,3,3,3,3"),
        ("more.csv", LONG),
        (".hidden.csv", "?"),
        ("README.md", &daily(&[2], 9)),
        ("notes.txt", "From the broker."),
    ]);
    let all = load(&path, None, &[]).unwrap();
    assert_eq!(closes(&all), ["BRK.B 2=2 9=2", "LOW 2=10 3=11 4=12", "M 3=3", "O 3=21 4=22", "Z 2=1 3=1 4=1"]);
    assert_eq!(json!(all.symbols[2].bars[0].time), "2024-01-03T00:00:00Z");
    assert_eq!(json!(all.timeframe), "1d");
    assert_eq!(load(&format!("{path}/M.txt"), None, &[]).unwrap().symbols[0].symbol, "OTHER");
}

#[test]
fn picked_symbols_come_in_the_order_given_and_other_files_do_not_matter() {
    let (_folder, path) = folder_of(&[("A.csv", &daily(&[2, 3], 1)), ("broken.csv", "?"), ("more.csv", LONG)]);
    assert!(load(&path, None, &[]).unwrap_err().contains("broken.csv"));
    assert_eq!(closes(&load(&path, None, &["O", "A"]).unwrap()), ["O 3=21 4=22", "A 2=1 3=1"]);
    let unknown = load(&path, None, &["A", "X"]).unwrap().into_set(false).unwrap_err();
    assert_eq!(unknown.to_string(), "there are no bars of X");
}

#[test]
fn symbols_that_differ_only_in_case_or_punctuation_are_pointed_out() {
    let (_folder, path) = folder_of(&[("all.csv", &LONG.replacen("LOW", "low.", 1))]);
    assert!(load(&path, None, &[]).unwrap().notes.iter().any(|note| note.contains(r#""LOW" and "low." look alike"#)));
}

#[test]
fn files_that_do_not_go_together_say_why() {
    let hourly = "time,open,high,low,close\n2024-01-02 10:00,1,1,1,1\n2024-01-02 11:00,1,1,1,1";
    for (name, text, causes) in [
        ("A.tsv", &*daily(&[2, 3], 1), ["A is given twice", "A.csv and by", "A.tsv"]),
        ("B.csv", hourly, ["B.csv has 1h bars", "A.csv has 1d bars", "one timeframe"]),
        ("B.csv", &daily(&[1, 8, 15], 1), ["A.csv has 1d bars", "B.csv has 1w bars", "one timeframe"]),
    ] {
        let (_folder, path) = folder_of(&[("A.csv", &daily(&[2, 3], 1)), (name, text)]);
        let message = load(&path, None, &[]).unwrap_err();
        assert!(causes.iter().all(|cause| message.contains(cause)), "{message}");
    }
}

#[tokio::test]
async fn check_sums_up_each_symbol_of_a_folder_and_names_file_and_line() {
    let paying = "date,open,high,low,close,split,dividend,PE\n2024-01-02,8,8,8,8,1,0,5\n2024-01-03,4,4,4,4,2,0.5,6";
    let (_folder, path) = folder_of(&[("A.csv", paying), ("B.csv", &(daily(&[2, 3], 1) + "2024-01-04,1,1,2,1"))]);
    assert!(picket(&["bars", "check", &path]).await.failure().contains("B.csv, line 4"));
    let checked = picket(&["bars", "check", &path, "--skip-invalid", "--json"]).await.json();
    let time = "2024-01-03T00:00:00Z";
    let first = json!({
        "symbol": "A", "bars": 2, "first": "2024-01-02T00:00:00Z", "last": time, "columns": ["pe"],
        "splits": [{"time": time, "split": "2"}], "dividends": [{"time": time, "dividend": "0.5"}],
    });
    assert_eq!((&checked["symbols"][0], &checked["rows"]), (&first, &json!(5)));
    assert_eq!(pluck(&checked["symbols"], "symbol"), json!(["A", "B"]));
}

#[tokio::test]
async fn a_backtest_takes_named_files_and_a_list_of_symbols() {
    let (folder, path) = folder_of(&[("EUR=X.csv", &daily(&[2, 3], 7)), ("all.csv", LONG)]);
    let script = folder.file("s.star", "def on_bar(ctx):\n    print(int(ctx.bar.close))\n");
    let list = folder.file(".list", "\u{feff}# banks, O\r\nO # a comment\r\n");
    let (euro, all) = (format!("{path}/EUR=X.csv"), format!("{path}/all.csv"));
    let run = async |more: &[&str]| picket(&[&["backtest", &script, "--logs", "--json"], more].concat()).await;
    for (more, first_close) in [
        (&["--bars", &euro, "--symbols", "EUR=X"][..], "7"),
        (&["--bars", &format!("E=X={euro}"), "--bars", &all, "--symbols", "E=X"], "7"),
        (&["--bars", &format!("LOW={all}")], "10"),
        (&["--bars", &path, "--symbols", &format!("@{list}")], "21"),
    ] {
        assert_eq!(run(more).await.json()["results"][0]["logs"][0]["text"], first_close, "{more:?}");
    }
    for (more, cause) in [
        (&["--bars", &path, "--symbols", "O,O"][..], "O twice"),
        (&["--bars", &all, "--symbols", "O,X"], "no bars of X"),
        (&["--bars", &all, "--bars", &format!("O={euro}")], "O is given twice"),
        (&["--bars", &path, "--equity", &euro], "is an input"),
    ] {
        let message = run(more).await.failure();
        assert!(message.contains(cause), "{message}");
    }
}
