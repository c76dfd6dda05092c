//! What the names in a header mean.

use csv::StringRecord;

use crate::actions::ActionColumns;
use crate::layout::{Columns, PRICES};
use crate::records::cell;
use crate::row::filled;
use crate::{DecimalMark, Error, number, others, time};

// Names are compared in lower case, without punctuation. An earlier name wins, so the last price of
// a day serves only where there is no close.
const PRICE_NAMES: [&str; 4] = [
    "open openprice opening o otwarcie abertura apertura eröffn eröffnung ouv ouverture откр открытие açılış \
     pembukaan mở öppen 始値 시가 开盘 开盘价 開盤 開盤價 開市",
    "high highprice h najwyzszy najwyższy máxima máximo massimo hoch plushaut hoog макс максимум yüksek tertinggi \
     cao högst 高値 고가 最高 最高价 最高價 高 max",
    "low lowprice l najnizszy najniższy mínima mínimo minimo tief plusbas laag мин минимум düşük terendah thấp \
     lägst 安値 저가 最低 最低价 最低價 低 min",
    "close closeprice closelast closing c zamkniecie zamknięcie fechamento cierre chiusura schluss schlusskurs clôture \
     slot закрытие kapanış 終値 종가 收盘 收盘价 收盤 收盤價 收市 last lastprice price último ultimo zuletzt dernier \
     laatste ostatnio цена şimdi terakhir lầncuối senaste",
];
const VOLUME_NAMES: &str = "volume tickvol tickvolume vol totaltradedquantity tottrdqty ttltrdqnty sharestraded v \
    wolumen wol volumen объём объем hac hacim kl 出来高 거래량 成交量 交易量 成交股數";
const TIME_NAMES: &str = "timeopen datetime opentime timestamp time gmttime localtime timeutc date tradedate dtyyyymmdd \
    unix t czas data datum fecha дата время tarih tanggal ngày 日付 日付け 날짜 日期 交易日期 时间 時間";
/// Bounds the work on a header of very many symbols.
const MAX_AFFIXES: usize = 8;
const SYMBOL_NAMES: &str = "symbol ticker stock sym instrument security asset coin pair tscode code 代码 股票代码 name \
    tic symbols tickers tickersymbol stocksymbol stockcode 证券代码";
const SPLIT_NAMES: &str = "split splits stocksplits stocksplit splitratio splitcoefficient splitfactor";
const DIVIDEND_NAMES: &str = "dividend dividends exdividend dividendamount divcash cashdividend cashdividends div";
const ADJUSTED_NAMES: &str = "adjclose adjustedclose adjcloseprice closeadj closeadjusted adjusted";

fn is_among(names: &str, name: &str) -> bool {
    names.split(' ').any(|known| known == name)
}

fn is_known(name: &str) -> bool {
    let others = [VOLUME_NAMES, TIME_NAMES, SPLIT_NAMES, DIVIDEND_NAMES, ADJUSTED_NAMES];
    PRICE_NAMES.iter().chain(&others).any(|names| is_among(names, name))
}

pub fn names_a_time(name: &str) -> bool {
    is_among(TIME_NAMES, name)
}

/// Drops a unit, as in "Open (USD)", and a number, as in "1. open".
fn plain(name: &str) -> String {
    let name = name.split(['(', '[', '（']).next().unwrap_or_default();
    name.to_lowercase().replace(|c: char| !c.is_alphabetic(), "")
}

pub struct Header<'a> {
    names: Vec<String>,
    /// For each name, its column in the file and how it is written there.
    written: Vec<(usize, &'a str)>,
    line: u64,
}

impl<'a> Header<'a> {
    pub fn new(row: &'a StringRecord, line: u64) -> Self {
        Self::of((0..row.len()).map(|column| (column, cell(row, column))).collect(), line)
    }

    /// Of some of a row's columns.
    pub fn of(written: Vec<(usize, &'a str)>, line: u64) -> Self {
        let mut header = Self { names: written.iter().map(|(_, name)| plain(name)).collect(), written, line };
        if header.prices_named() < PRICES.len() {
            header.drop_affixes();
        }
        header
    }

    /// Drops what all four prices have before or after their names, as in `SPY.Open` and `open_btc`.
    fn drop_affixes(&mut self) {
        let affixes: Vec<_> = self.names.iter().filter_map(|name| name.rsplit_once("open")).collect();
        let is_shared = |(before, after): &(&str, &str)| {
            PRICES.iter().all(|price| self.names.contains(&format!("{before}{price}{after}")))
        };
        let affixes: Vec<_> = affixes.into_iter().take(MAX_AFFIXES).filter(is_shared).collect();
        let bare = |name: &String| {
            let mut readings =
                affixes.iter().filter_map(|(before, after)| name.strip_prefix(before)?.strip_suffix(after));
            readings.find(|bare| is_known(bare)).unwrap_or(name).to_owned()
        };
        self.names = self.names.iter().map(bare).collect();
    }

    pub fn prices_named(&self) -> usize {
        PRICE_NAMES.iter().filter(|names| self.ranked(names).next().is_some()).count()
    }

    /// The places among `names` that bear one of these, best first.
    fn ranked(&self, wanted: &str) -> impl Iterator<Item = usize> {
        wanted
            .split(' ')
            .flat_map(move |wanted| (0..self.names.len()).filter(move |&column| self.names[column] == wanted))
    }

    /// `rows` are the first rows of data.
    pub fn columns(&self, rows: &[&StringRecord]) -> Result<Columns, Error> {
        let line = self.line;
        let mut prices = [0; 4];
        for ((found, names), column) in prices.iter_mut().zip(PRICE_NAMES).zip(PRICES) {
            *found = self.ranked(names).next().ok_or(Error::MissingColumn { line, column })?;
            if self.names[*found + 1..].contains(&self.names[*found]) {
                return Err(Error::RepeatedColumn { line, column });
            }
        }
        // "Volume BTC" comes before "Volume USD", which is turnover.
        let in_units = || self.names.iter().position(|name| name.starts_with("volume") && name != "volumema");
        let volume = self.ranked(VOLUME_NAMES).next().or_else(in_units);

        let holds = |column: usize, test: fn(&str) -> bool| {
            let cells = || rows.iter().map(|row| cell(row, self.written[column].0));
            cells().filter(|cell| test(cell)).count() * 2 > cells().count()
        };
        let named: Vec<_> = self.ranked(TIME_NAMES).collect();
        // By itself, a number like 43855 is a spreadsheet's day and not 4:38:55.
        let may_be_clock = |column: usize| named.len() > 1 && !self.names[column].starts_with("dat");
        let clock = named.iter().copied().find(|&column| may_be_clock(column) && holds(column, time::is_clock));
        // A table saved from pandas has its times in a column with no name, or a wrong one.
        let unnamed = || {
            let is_index =
                |&column: &usize| self.written[column].0 == 0 || ["", "price"].contains(&self.names[column].as_str());
            let free = |column: &usize| !prices.contains(column) && volume != Some(*column);
            (0..self.names.len()).filter(is_index).filter(free).find(|&column| holds(column, time::is_dated))
        };
        let dates = named.iter().copied().filter(|&column| Some(column) != clock);
        let time = dates.min_by_key(|&column| !holds(column, time::is_dated)).or_else(unnamed);
        let time = time.ok_or(Error::MissingColumn { line, column: "date" })?;
        let symbol = self.ranked(SYMBOL_NAMES).next();
        let actions = self.actions(rows, self.written[prices[3]].1);

        let in_file = |place: usize| self.written[place].0;
        let (time, prices) = (in_file(time), prices.map(in_file));
        let [clock, volume, symbol] = [clock, volume, symbol].map(|place| place.map(in_file));
        let taken = [Some(time), clock, volume, symbol, actions.split, actions.dividend, actions.adjusted];
        let is_free = |(column, _): &(usize, &str)| !prices.contains(column) && !taken.contains(&Some(*column));
        let others = others::named(self.written.iter().copied().filter(is_free));
        Ok(Columns { ticker: String::new(), time, clock, prices, volume, symbol, actions, others })
    }

    fn actions(&self, rows: &[&StringRecord], close: &str) -> ActionColumns {
        // A column named `split` may hold `train` and `test`, and one named `dividend` a yield.
        let holds_amounts = |&place: &usize| {
            let (column, name) = self.written[place];
            let is_text = |cell: &&str| !number::is_number(cell) && number::ratio(cell).is_err();
            let texts = rows.iter().filter_map(|row| filled(row, Some(column))).filter(is_text).count();
            texts * 2 <= rows.len() && !name.contains('%')
        };
        let places = [SPLIT_NAMES, DIVIDEND_NAMES, ADJUSTED_NAMES].map(|names| self.ranked(names).find(holds_amounts));
        let [split_name, dividend_name, _] = places.map(|place| place.map(|place| self.names[place].as_str()));
        let [split, dividend, adjusted] = places.map(|place| place.map(|place| self.written[place].0));
        let count = |value: f64| {
            let cells = rows.iter().filter_map(|row| filled(row, split));
            cells.filter(|cell| number::float(&cell.replace(',', "."), DecimalMark::Point) == Some(value)).count()
        };
        let is_adjusted = plain(close).starts_with("adj");
        let has_yfinance_splits = split_name == Some("stocksplits");
        let has_yfinance_dividends = dividend_name == Some("dividends") && (has_yfinance_splits || split.is_none());
        ActionColumns {
            split,
            dividend,
            adjusted,
            one_is_no_split: count(1.0) >= count(0.0).max(1),
            prices_include_splits: is_adjusted || has_yfinance_splits,
            prices_include_dividends: is_adjusted || has_yfinance_dividends && adjusted.is_none(),
        }
    }
}
