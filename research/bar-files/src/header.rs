//! What the names in a header mean.

use csv::StringRecord;

use crate::layout::{Columns, PRICES, is_data};
use crate::records::{Place, cell};
use crate::{Error, time};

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
/// Bounds the work on a header of very many symbols, which is refused anyway.
const MAX_AFFIXES: usize = 8;
const SYMBOL_NAMES: &str = "symbol ticker stock sym instrument security asset coin pair tscode code 代码 股票代码 name";

fn is_known(name: &str) -> bool {
    PRICE_NAMES.iter().chain(&[VOLUME_NAMES, TIME_NAMES]).any(|names| names.split(' ').any(|known| known == name))
}

pub struct Header {
    names: Vec<String>,
    line: u64,
}

impl Header {
    pub fn new(row: &StringRecord, line: u64) -> Self {
        // Drops a unit, as in "Open (USD)", and a number, as in "1. open".
        let plain = |name: &str| {
            let name = name.split(['(', '[', '（']).next().unwrap_or_default();
            name.to_lowercase().replace(|c: char| !c.is_alphabetic(), "")
        };
        let mut header = Self { names: row.iter().map(plain).collect(), line };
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

    /// The columns that bear one of the names, best first.
    fn ranked<'a>(&'a self, wanted: &'a str) -> impl Iterator<Item = usize> + 'a {
        wanted
            .split(' ')
            .flat_map(move |wanted| (0..self.names.len()).filter(move |&column| self.names[column] == wanted))
    }

    /// Two symbols whose columns lie side by side, as one of the rows at the header names them.
    pub fn symbols_beside(&self, rows: &[(Place, StringRecord)]) -> Option<Error> {
        let mut opens = self.ranked(PRICE_NAMES[0]);
        let columns = [opens.next()?, opens.next()?];
        rows.iter().find_map(|(place, row)| {
            let [first, other] = columns.map(|column| cell(row, column).to_owned());
            let is_named = first != other && !first.is_empty() && !other.is_empty() && !is_data(row);
            is_named.then_some(Error::SeveralSymbols { line: place.line, first, other })
        })
    }

    pub fn columns(&self, rows: &[(Place, StringRecord)]) -> Result<Columns, Error> {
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
            let cells = || rows.iter().filter(|(_, row)| is_data(row)).map(|(_, row)| cell(row, column));
            cells().filter(|cell| test(cell)).count() * 2 > cells().count()
        };
        let named: Vec<_> = self.ranked(TIME_NAMES).collect();
        // By itself, a number like 43855 is a spreadsheet's day and not 4:38:55.
        let may_be_clock = |column: usize| named.len() > 1 && !self.names[column].starts_with("dat");
        let clock = named.iter().copied().find(|&column| may_be_clock(column) && holds(column, time::is_clock));
        // A table saved from pandas has its times in a column with no name, or a wrong one.
        let unnamed = || {
            let is_index = |&column: &usize| column == 0 || ["", "price"].contains(&self.names[column].as_str());
            let free = |column: &usize| !prices.contains(column) && volume != Some(*column);
            (0..self.names.len()).filter(is_index).filter(free).find(|&column| holds(column, time::is_dated))
        };
        let dates = named.iter().copied().filter(|&column| Some(column) != clock);
        let time = dates.min_by_key(|&column| !holds(column, time::is_dated)).or_else(unnamed);
        let time = time.ok_or(Error::MissingColumn { line, column: "date" })?;
        Ok(Columns { time, clock, prices, volume, symbol: self.ranked(SYMBOL_NAMES).next() })
    }
}
