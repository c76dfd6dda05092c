//! Parquet, Feather and JSON as CSV, so that one reader judges the columns and the cells of all.

use std::io::{BufReader, Cursor, Read};

use arrow_array::cast::AsArray;
use arrow_array::types::TimestampMicrosecondType;
use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType, TimeUnit};
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZoneDatabase;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use picket_trading::{Time, WrittenTime};
use serde::de::{Deserializer, SeqAccess, Visitor};
use serde_json::Value;

use crate::bounds::RowMeter;
use crate::packing::Text;
use crate::{Error, MAX_TEXT_BYTES};

const ROWS_AT_ONCE: usize = 8_192;

struct Csv(csv::Writer<Vec<u8>>);

impl Csv {
    fn new() -> Self {
        Self(csv::WriterBuilder::new().flexible(true).from_writer(Vec::new()))
    }

    fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Result<(), Error> {
        self.0.write_record(cells).map_err(std::io::Error::from)?;
        if self.0.get_ref().len() as u64 > MAX_TEXT_BYTES { Err(Error::TooLarge) } else { Ok(()) }
    }

    fn finish(self) -> String {
        String::from_utf8(self.0.into_inner().expect("memory takes all")).expect("every cell was text")
    }
}

pub fn parquet(bytes: Vec<u8>) -> Result<String, Error> {
    const KIND: &str = "a Parquet file";
    let reader = ParquetRecordBatchReader::try_new(bytes::Bytes::from(bytes), ROWS_AT_ONCE);
    columns(KIND, reader.map_err(|error| Error::unreadable(KIND, error))?)
}

pub fn feather(bytes: Vec<u8>) -> Result<String, Error> {
    const KIND: &str = "a Feather file of version 2";
    let reader = arrow_ipc::reader::FileReader::try_new(Cursor::new(bytes), None);
    columns(KIND, reader.map_err(|error| Error::unreadable(KIND, error))?)
}

fn columns(kind: &'static str, reader: impl RecordBatchReader) -> Result<String, Error> {
    let mut csv = Csv::new();
    // pandas writes a column of two levels as `('Close', 'AAPL')`, and has a name for an index without one.
    let plain = |name: &str| match name {
        _ if name.starts_with("__index_level_") => String::new(),
        _ if name.starts_with("('") => name.replace(['(', ')', '\'', ','], ""),
        _ => name.to_owned(),
    };
    csv.row(reader.schema().fields().iter().map(|field| plain(field.name())))?;
    for batch in reader {
        let texts = |batch: RecordBatch| batch.columns().iter().map(cells).collect::<Result<Vec<_>, _>>();
        let columns = batch.and_then(texts).map_err(|error| Error::unreadable(kind, error))?;
        for row in 0..columns.first().map_or(0, Vec::len) {
            csv.row(columns.iter().map(|cells| &cells[row]))?;
        }
    }
    Ok(csv.finish())
}

fn cells(column: &ArrayRef) -> Result<Vec<String>, ArrowError> {
    // The zone decides a daily bar's date.
    if let DataType::Timestamp(_, Some(name)) = column.data_type() {
        let zone = DateTimeParser::new().parse_time_zone_with(&TimeZoneDatabase::bundled(), name.as_bytes());
        let zone = zone.map_err(|error| ArrowError::ExternalError(error.into()))?;
        let write = |instant: Time| String::from(WrittenTime { instant, offset: zone.to_offset(instant.timestamp()) });
        let micros = arrow_cast::cast(column, &DataType::Timestamp(TimeUnit::Microsecond, Some(name.clone())))?;
        let instants = micros.as_primitive::<TimestampMicrosecondType>().iter();
        return Ok(instants.map(|micros| micros.map(Time::from_micros).map(write).unwrap_or_default()).collect());
    }
    let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
    (0..column.len()).map(|row| formatter.value(row).try_to_string()).collect()
}

/// An array of candles, which are arrays, or objects with the keys of the first.
pub fn json(input: impl Read) -> Result<Text, Error> {
    let meter = RowMeter::default();
    let mut candles = Candles { csv: Csv::new(), keys: Vec::new(), meter: &meter };
    let mut parser = serde_json::Deserializer::from_reader(BufReader::new(meter.watch(input)));
    match parser.deserialize_seq(&mut candles).and_then(|()| parser.end()) {
        Ok(()) => {
            Ok(Text { text: candles.csv.finish(), first_line: candles.keys.is_empty().into(), is_garbled: false })
        }
        Err(error) if error.is_io() => Err(std::io::Error::from(error).into()),
        Err(error) => Err(Error::unreadable("a JSON array of candles", error)),
    }
}

/// Takes one candle at a time, so that the JSON is never held whole.
struct Candles<'a> {
    csv: Csv,
    keys: Vec<String>,
    meter: &'a RowMeter,
}

impl Candles<'_> {
    fn write(&mut self, candle: Value) -> Result<(), Error> {
        let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        match candle {
            Value::Object(fields) => {
                if self.keys.is_empty() {
                    self.keys.extend(fields.keys().cloned());
                    self.csv.row(&self.keys)?;
                }
                self.csv.row(self.keys.iter().map(|key| fields.get(key).map(cell).unwrap_or_default()))
            }
            Value::Array(values) => self.csv.row(values.iter().map(cell)),
            other => self.csv.row([cell(&other)]),
        }
    }
}

impl<'de> Visitor<'de> for &mut Candles<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while let Some(candle) = array.next_element()? {
            self.write(candle).map_err(serde::de::Error::custom)?;
            self.meter.end_row();
        }
        Ok(())
    }
}
