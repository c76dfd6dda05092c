//! Splits and dividends, from their columns and from `Adj Close`.

use picket_bar_files::Contents;

use super::check;

/// Each row is a price, and then the cells of `columns`. The first is 1 January 2020.
fn file(columns: &str, rows: &[impl AsRef<str>]) -> Contents {
    let row = |(row, day): (&str, jiff::civil::Date)| {
        let (price, rest) = row.split_once(',').unwrap();
        format!("{day},{price},{price},{price},{price},{rest}\n")
    };
    let days = jiff::civil::date(2020, 1, 1).series(jiff::Span::new().days(1));
    let rows: String = rows.iter().map(AsRef::as_ref).zip(days).map(row).collect();
    check(&format!("Date,Open,High,Low,Close,{columns}\n{rows}"))
}

/// By day of the year: `2x4` is a split, and `3+0.5` a dividend.
fn actions(file: &Contents) -> String {
    let each = file.symbols[0].bars.iter().flat_map(|bar| {
        let day = bar.time.date().day_of_year();
        [bar.split.map(|split| format!("{day}x{split}")), bar.dividend.map(|paid| format!("{day}+{paid}"))]
    });
    each.flatten().collect::<Vec<_>>().join(" ")
}

#[test]
fn what_the_prices_do_not_include_is_applied_once() {
    for (columns, rows, expected) in [
        ("Ex-Dividend,Split Ratio", &["400,0,1", "100,0,4", "99,1,1"][..], "2x4 3+1"),
        ("divCash,splitFactor,adjClose", &["400,0,1,99", "100,0,4,99", "99,1,1,99"], "2x4 3+1"),
        ("7. dividend amount,8. split coefficient", &["5,0.0,1.0", "100,0.0,0.05"], "2x0.05"),
        ("split", &["60,", "30,2:1", "20,3-for-2", "200,1/10"], "2x2 3x1.5 4x0.1"),
        ("split", &["100,1", "100,1.05", "101,1"], "2x1.05"),
        ("split", &["100,train", "100,test"], ""),
        ("dividend,split", &["100,0,1", "101,0,2", "100,1,1"], "3+1"),
        // Yahoo's closes include splits, and without Adj Close also dividends.
        ("Adj Close,Dividends,Stock Splits", &["100,96,0,0", "100,96,0,5", "96,96,4,1.05"], "3+4"),
        ("Dividends,Stock Splits", &["100,0,0", "100,0,1.05", "100,4,0"], ""),
        ("Dividends,Stock Splits", &["100,0,0", "50,0,2", "46,4,0"], "2x2 3+4"),
        ("Adj Close", &["100,96", "100,96", "96,96"], "3+4"),
        ("Adj Close", &["100,99", "99,99"], "2+1"),
        ("Adj Close", &["400,99", "100,99", "99,99"], "2x4 3+1"),
        ("Adj Close", &["400,99", "99,99"], "2x4 2+1"),
        ("Adj Close", &["5,100", "101,101"], "2x0.05"),
        ("Adj Close,split", &["400,99,1", "100,99,4", "99,99,1"], "2x4 3+1"),
        ("Adj Close,dividend", &["400,50,0", "100,50,0", "50,50,50"], "2x4 3+50"),
        ("Adj Close", &["100,90", "100,95", "100,90", "100,90"], ""),
    ] {
        let file = file(columns, rows);
        assert_eq!(actions(&file), expected, "{columns}: {rows:?}");
        assert!(file.jumps.is_empty() && file.invalid.is_empty(), "{columns}: {rows:?}");
    }
}

#[test]
fn a_rounded_adj_close_gives_the_dividends_that_were_paid_and_no_others() {
    let close =
        |day: usize| ((80.0 + 30.0 * (day as f64 / 17.0).sin() + (day as f64 * 1.3).cos()) * 100.0).round() / 100.0;
    let paid = [(60, 0.47), (150, 0.52), (240, 1.2), (330, 0.08)];
    let styles: [fn(f64) -> String; 4] = [
        |price| f64::from(price as f32).to_string(),
        |price| format!("{:.6}", price as f32),
        |price| format!("{price:.4e}"),
        |price| format!("{price:.2}"),
    ];
    for write in styles {
        // A later download has other adjusted closes.
        for (days, expected) in [(300, "61+0.47 151+0.52 241+1.2"), (360, "61+0.47 151+0.52 241+1.2 331+0.08")] {
            let row = |day| {
                let later = paid.iter().filter(|(at, _)| (day + 1..days).contains(at));
                let factor: f64 = later.map(|&(at, amount)| 1.0 - amount / close(at - 1)).product();
                format!("{},{}", close(day), write(close(day) * factor))
            };
            assert_eq!(
                actions(&file("Adj Close", &(0..days).map(row).collect::<Vec<_>>())),
                expected,
                "{}",
                write(1.0)
            );
        }
    }
}

#[test]
fn an_adjusted_close_that_is_no_multiple_of_the_close_gives_nothing() {
    let rows = [100, 104, 101, 97, 103, 99, 106].map(|close| format!("{close},{}.25", close - 30));
    let file = file("Adj Close", &rows);
    assert_eq!(actions(&file), "");
    assert!(file.notes.iter().any(|note| note.contains("does not move in steps")));
}

#[test]
fn an_impossible_split_or_dividend_is_named_by_line() {
    let file = file("split,dividend", &["9,1,0", "9,0,0", "9,-2,0", "9,1,-0.5", "9,1,soon"]);
    let faults: Vec<_> = file.invalid.iter().map(ToString::to_string).collect();
    let causes = ["line 3: a split of zero", "line 4: split \"-2\"", "line 5: dividend \"-0.5\" is negative", "line 6"];
    assert!(
        faults.len() == 4 && faults.iter().zip(causes).all(|(fault, cause)| fault.starts_with(cause)),
        "{faults:?}"
    );
}

#[test]
fn a_split_or_dividend_on_a_row_that_is_no_bar_falls_on_the_next() {
    let file = file("split,dividend", &["100,1,0", "null,1,3", "0,2,0", "48,1,0.25", "48,1,0", ",1,7"]);
    assert_eq!(actions(&file), "4x2 4+1.75");
    let notes = serde_json::json!(file.notes).to_string();
    for note in
        ["line 3 is no bar, so its dividend moves", "line 4 is no bar, so its split", "line 7 is no bar and none"]
    {
        assert!(notes.contains(note), "{notes}");
    }
}

#[test]
fn a_repeated_row_pays_once_and_whole_prices_leave_the_decimal_mark_to_the_dividend() {
    let rows = "2020-01-01;9;9;9;9;0\n2020-01-02;9;9;9;9;0\n2020-01-02;9;9;9;9;0,5\n2020-01-02;9;9;9;9;0,5";
    let file = check(&format!("date;open;high;low;close;dividend\n{rows}"));
    assert_eq!((actions(&file), file.invalid.len()), ("2+0.5".into(), 0));
}
