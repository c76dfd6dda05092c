//! Bars in archives, in files of columns, and in other encodings.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, Float32Array, Float64Array, Int64Array, RecordBatch, TimestampNanosecondArray};
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use picket_bar_files::{ReadOptions, read, series};

const CLEAN: &str =
    "date,open,high,low,close,volume\n2024-05-30,0.1,2.5,0.00000001,2,7\n2024-05-31,0.1,2.5,0.00000001,2,7\n";

/// As pandas saves yfinance's bars of Tokyo, with a row that has no prices.
fn frame(last_high: f64) -> RecordBatch {
    let prices = |price: f64, last: f64| Arc::new(Float64Array::from(vec![f64::NAN, price, last])) as ArrayRef;
    let midnights = (0..3).map(|day| (1_716_908_400 + day * 86_400) * 1_000_000_000);
    RecordBatch::try_from_iter([
        ("('Open', 'XY')", Arc::new(Float32Array::from(vec![None, Some(0.1), Some(0.1)])) as ArrayRef),
        ("('High', 'XY')", prices(2.5, last_high)),
        ("('Low', 'XY')", prices(1e-8, 1e-8)),
        ("('Close', 'XY')", prices(2.0, 2.0)),
        ("('Volume', 'XY')", Arc::new(Int64Array::from(vec![0, 7, 7]))),
        (
            "__index_level_0__",
            Arc::new(TimestampNanosecondArray::from_iter_values(midnights).with_timezone("Asia/Tokyo")),
        ),
    ])
    .unwrap()
}

fn parquet(frame: &RecordBatch, compression: Compression) -> Vec<u8> {
    let properties = WriterProperties::builder().set_compression(compression).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), frame.schema(), Some(properties)).unwrap();
    writer.write(frame).unwrap();
    writer.into_inner().unwrap()
}

fn feather(frame: &RecordBatch) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(Some(CompressionType::LZ4_FRAME)).unwrap();
    let mut writer = FileWriter::try_new_with_options(Vec::new(), &frame.schema(), options).unwrap();
    writer.write(frame).unwrap();
    writer.into_inner().unwrap()
}

fn zip(names: &[&str]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for name in names {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(if name.ends_with("bars.csv") { CLEAN.as_bytes() } else { b"other" }).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn columns_and_archives_give_the_bars_of_the_clean_file() {
    let (clean, good) = (series(CLEAN.as_bytes()).unwrap().bars, frame(2.5));
    let files = [
        parquet(&good, Compression::SNAPPY),
        parquet(&good, Compression::ZSTD(Default::default())),
        feather(&good),
        zip(&["__MACOSX/._x.csv", "status.txt", "2024/bars.csv"]),
    ];
    for file in files {
        assert_eq!(series(&file).unwrap().bars, clean);
        assert!(series(&file[..file.len() / 2]).is_err(), "half a download is no file");
    }
    let message = |file: Vec<u8>| series(&file).unwrap_err().to_string();
    assert!(message(feather(&frame(1.0))).contains("line 3: close 2 lies outside"));
    assert!(message(zip(&["bars.csv", "more.csv"])).contains(r#""bars.csv" and "more.csv""#));
    assert!(message(zip(&["xl/workbook.xml", "[Content_Types].xml"])).contains("save it as CSV"));
    assert!(message(br#"{"open": {"0": 1}, "close": {"0": 2}}"#.to_vec()).contains("a JSON array of candles"));
}

#[test]
fn a_header_in_another_encoding_names_the_flag_that_reads_it() {
    // 日期,开盘,最高,最低,收盘,成交量 in GBK.
    let header = b"\xc8\xd5\xc6\xda,\xbf\xaa\xc5\xcc,\xd7\xee\xb8\xdf,\xd7\xee\xb5\xcd,\xca\xd5\xc5\xcc,\xb3\xc9\xbd\xbb\xc1\xbf\n";
    let file = [header, CLEAN.split_once('\n').unwrap().1.as_bytes()].concat();
    assert!(series(&file).unwrap_err().to_string().contains("--encoding"));
    let named = ReadOptions { encoding: "gbk".parse().ok(), ..ReadOptions::default() };
    assert_eq!(read(&file[..], &named).unwrap().symbols[0].bars, series(CLEAN.as_bytes()).unwrap().bars);
}
