//! The reader, on small files in the shapes that sources and spreadsheets write.

use std::io::Write;

use picket_bar_files::{Error, ReadOptions, Series, read, series};
use serde_json::json;

use super::check;
use crate::support::{PICKET, picket};

const CLEAN: &str = "date,open,high,low,close,volume
2020-02-13,1200.5,1210,1190.25,1205,1234567
2020-02-14,1205,1220,1200,1215.75,65590
";

fn lines(findings: &[picket_bar_files::Finding]) -> Vec<u64> {
    findings.iter().map(|finding| finding.line).collect()
}

fn dated(first: &str, second: &str) -> String {
    CLEAN.replace("2020-02-13", &format!("\"{first}\"")).replace("2020-02-14", &format!("\"{second}\""))
}

#[test]
fn every_shape_gives_the_bars_of_the_clean_file() {
    let clean = series(CLEAN.as_bytes()).unwrap();
    let first = json!({
        "time": "2020-02-13T00:00:00Z", "open": "1200.5", "high": "1210", "low": "1190.25", "close": "1205", "volume": "1234567",
        "split": null, "dividend": null,
    });
    assert_eq!((json!(clean.bars[0]), clean.timeframe.to_string()), (first, "1d".into()));
    for case in include_str!("shapes.txt").split("== ").skip(1) {
        let (name, text) = case.split_once('\n').unwrap();
        for line_end in ["\n", "\r\n", "\r"] {
            let read = series(text.replace("<tab>", "\t").replace('\n', line_end).as_bytes());
            let Series { timeframe, bars, written, .. } = read.unwrap_or_else(|error| panic!("{name}: {error}"));
            assert_eq!((timeframe, &bars, &written), (clean.timeframe, &clean.bars, &clean.written), "{name}");
        }
    }
}

#[test]
fn encodings_and_compression_change_nothing() {
    let marked = format!("\u{feff}{CLEAN}");
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(CLEAN.as_bytes()).unwrap();
    for bytes in [
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.clone().into_bytes(),
        [b"Soci\xe9t\xe9\n", CLEAN.as_bytes()].concat(),
        packer.finish().unwrap(),
    ] {
        assert_eq!(series(&bytes).unwrap(), series(CLEAN.as_bytes()).unwrap());
    }
    let packed = picket_samples::SP500.file;
    assert_eq!(series(packed).unwrap().bars.len(), 5_031);
    assert!(matches!(series(&packed[..packed.len() / 2]), Err(Error::Io(_))), "half a download is no file");
}

#[test]
fn times_are_read_however_they_are_spelt() {
    for spelling in [
        "2020-02-13T14:30:00Z",
        "2020-02-13 09:30:00-05:00",
        "2020-02-13T20:00:00+0530",
        "2020/02/13 14:30",
        "2/13/2020 2:30 PM",
        "13/02/20 14:30",
        "13.02.2020 15:30:00.000 GMT+0100",
        "Feb 13, 2020 14:30",
        "Thu, 13 February 2020 14:30:00 UTC",
        "13-Feb-20 14:30",
        "20200213 143000",
        "202002131430",
        "2020-02-13 09:30:00 US/Eastern",
        "2020-02-13 9:30 AM America/New_York",
        "2020-02-13T23:30:00+09:00[Asia/Tokyo]",
        "2020年2月13日 14:30",
        "200213 143000",
        "1581604200",
        "1581604200.0",
        "1,581,604,200,000",
        "1581604200000000000",
        "43874.6041666667",
    ] {
        let file = check(&dated(spelling, spelling));
        assert_eq!(file.first.map(|bar| bar.time.to_string()).as_deref(), Some("2020-02-13T14:30:00Z"), "{spelling}");
    }
    assert_eq!(
        check(&dated("2020-02-13 02-PM", "2020-02-13 3pm")).symbols[0].bars[1].time.to_string(),
        "2020-02-13T15:00:00Z"
    );
    assert_eq!(check(&dated("-86400", "1581604200")).symbols[0].bars[0].time.to_string(), "1969-12-31T00:00:00Z");
    assert_eq!(
        check(&dated("43831", "43832").replace("date", "time")).symbols[0].bars[0].time.to_string(),
        "2020-01-01T00:00:00Z"
    );
    for unreadable in ["2020-02-30", "2020-02-14 25:00", "2020-02-14 09:30 EST", "1.58164E+12", "2020-02", ""] {
        assert_eq!(lines(&check(&dated("2020-02-13", unreadable)).invalid), [3], "{unreadable}");
    }
}

#[test]
fn the_timeframe_survives_weekends_holidays_and_thin_trading() {
    const DAY: i64 = 1_440;
    for (minutes, expected) in [
        (&[0, 3 * DAY][..], "1d"),
        (&[0, DAY, 4 * DAY - 60, 5 * DAY - 60], "1d"),
        (&[0, 7 * DAY, 15 * DAY, 21 * DAY, 28 * DAY], "1w"),
        (&[0, 31 * DAY, 59 * DAY, 90 * DAY], "1mo"),
        (&[0, 28 * DAY, 56 * DAY], "4w"),
        (&[0, 45, 75, 105, 120, 150], "15m"),
        (&[0, 240, DAY, DAY + 240], "4h"),
    ] {
        let rows = minutes.iter().map(|minute| format!("{},1,1,1,1\n", 1_600_000_000 + minute * 60));
        let text = "time,open,high,low,close\n".to_owned() + &rows.collect::<String>();
        assert_eq!(check(&text).timeframe.unwrap().to_string(), expected, "{minutes:?}");
    }
}

#[test]
fn bad_rows_are_named_by_the_line_that_an_editor_shows() {
    let text = "Prices

date,open,high,low,close,volume,note
2020-01-01,0,11,9,10,5
2020-01-02,10,11,9,10,5

2020-01-03,10,9,11,10,5
2020-01-06,10,11,9,11.01,5
2020-01-07,10,11,9,null,5
2020-01-08,10,11,9,10,-5
2020-01-02,10,11,9,10.5,5
2020-01-02,10,11,9,10,5
something else
2020-01-09,10,11,9,11.0000000001,
2020-01-10,10,11,9,10,5,000,000
2020-01-13,10,11,9,1
2020-01-14,10,11,9,10,5,\"oops
2020-01-15,10,11,9,10,5
";
    for line_end in ["\n", "\r\n", "\r"] {
        let file = check(&text.replace('\n', line_end));
        assert_eq!(lines(&file.invalid), [4, 7, 8, 9, 10, 11, 13, 15, 16, 17]);
        assert!(file.invalid[5].message.contains("also on line 5"), "{:?}", file.invalid);
        assert_eq!((file.rows, json!(file.first)["open"].as_str()), (13, Some("0")));
        let kept = file.into_set(true).unwrap().series.remove(0).bars;
        assert_eq!(kept.iter().map(|bar| bar.close.to_string()).collect::<Vec<_>>(), ["10", "11.0000000001"]);
    }
    assert!(matches!(check(text).into_set(false), Err(Error::Invalid(faults)) if faults.len() == 10));
}

#[test]
fn a_bar_that_leaves_its_range_can_be_widened() {
    let text = CLEAN.replace("1200.5", "1190");
    assert!(check(&text).invalid[0].message.contains("--widen"));
    let file = read(text.as_bytes(), &ReadOptions { widen: true, ..ReadOptions::default() }).unwrap();
    assert_eq!((file.invalid.len(), file.symbols[0].bars[0].low.to_string()), (0, "1190".into()));
}

#[test]
fn no_volume_and_a_decimal_comma_are_told_from_what_little_shows_them() {
    assert_eq!(check(&CLEAN.replace("65590", "-1.0")).symbols[0].bars[1].volume.to_string(), "0");
    let file = check("Fecha,Último,Apertura,Máximo,Mínimo,Vol.,% var.\n13.02.2020,7.500,7.400,7.600,7.300,,\"-0,10%\"");
    assert_eq!(file.symbols[0].bars[0].close.to_string(), "7500");
}

#[test]
fn splits_and_unit_errors_are_pointed_out_and_still_load() {
    let file = check(
        "date,open,high,low,close
2020-01-01,100,100,100,100
2020-01-02,100,100,60,60
2020-01-03,30,31,30,31
2020-01-04,3100,3100,3100,3100
2020-01-05,31,31,31,31
2020-01-06,31,3100,31,31",
    );
    assert_eq!((lines(&file.jumps), file.symbols[0].bars.len()), (vec![4, 5, 6, 7], 6));
}

#[tokio::test]
async fn an_ambiguous_file_names_the_flag_that_settles_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("bars.csv");
    let command = ["bars", "check", path.to_str().unwrap(), "--json"];
    let headless = "2020-02-13,5,7,4,6,1\n2020-02-14,5,7,4,6,1\n";
    let grouped = "date;open;high;low;close\n2020-02-13;1,200;1,210;1,190;1,205\n";
    let two_closes = "date,open,high,low,close,close\n2020-02-13,5,7,4,6,5\n";
    for (text, flag, value, field, expected) in [
        (&*dated("01/02/2020", "02/02/2020"), "--date-order", "dmy", "time", "2020-02-01T00:00:00Z"),
        (&dated("01/02/2020", "02/02/2020"), "--date-order", "mdy", "time", "2020-01-02T00:00:00Z"),
        (headless, "--columns", "date,close,high,low,open,volume", "open", "6"),
        (two_closes, "--columns", "date,open,high,low,skip,close", "close", "5"),
        (grouped, "--decimal", "comma", "open", "1.2"),
        (grouped, "--decimal", "point", "open", "1200"),
    ] {
        std::fs::write(&path, text).unwrap();
        let message = picket(&command).await.failure();
        assert!(message.contains(flag) && message.contains("bars.csv"), "{message}");
        assert_eq!(picket(&[&command[..], &[flag, value]].concat()).await.json()["first"][field], expected);
    }
}

#[test]
fn a_file_that_is_not_one_series_says_why() {
    let weekly = ReadOptions { timeframe: "1w".parse().ok(), ..ReadOptions::default() };
    assert!(matches!(read(CLEAN.as_bytes(), &weekly), Err(Error::WrongTimeframe { .. })));
    for (text, cause) in [
        ("", "no bars"),
        ("date,open,high,low,close\n", "no bars"),
        ("1.58155E+12,1,1,1,1,1,1.58164E+12,1,1,1,1,0", "lost its digits"),
        ("PK\x03\x04", "zip"),
        ("PAR1", "Parquet"),
        ("[[1581552000000,1,1,1,1,1]", "JSON"),
        (
            "date,open,high,low,close,stock\n2020-02-13,1,1,1,1,A\n2020-02-14,1,1,1,1,B\n2020-02-13,1,1,1,1,B",
            "such as A and B",
        ),
        (
            "Ticker,A,A,A,A,B,B,B,B\nPrice,Open,High,Low,Close,Open,High,Low,Close\n2020-02-13,1,1,1,1,2,2,2,2\n2020-02-14,1,1,1,1,2,2,2,2",
            "such as A and B",
        ),
        (
            "date,bid_open,bid_high,bid_low,bid_close,ask_open,ask_high,ask_low,ask_close\n2020-02-13,1,1,1,1,2,2,2,2",
            "several open columns",
        ),
        ("date,open,high,low,adj close\n2020-02-13,1,1,1,1", "no close column"),
        ("date,open,high,low,close\n2020-02-13,1,1,1,1", "--timeframe"),
        ("symbol,date,open,high,low,close\nA,2020-02-13,1,1,1,1\nB,2020-02-14,1,1,1,1", "--timeframe"),
        ("date,open,high,low,close\n20/01/30,1,1,1,1\n20/01/31,1,1,1,1\n20/02/03,1,1,1,1", "--date-order"),
    ] {
        let message = series(text.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn check_describes_an_invalid_file_from_standard_input_and_fails() {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(CLEAN.replace("1215.75", "1300").as_bytes()).unwrap();
    let check = |more: &[&str]| {
        let mut command = std::process::Command::new(PICKET);
        command.args(["bars", "check", "-"]).args(more).stdin(file.reopen().unwrap()).output().unwrap()
    };
    let output = check(&[]);
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("2 rows, 1 valid") && text.contains("line 3: close 1300 lies outside"), "{text}");
    assert!(!output.status.success() && check(&["--skip-invalid"]).status.success());
}
