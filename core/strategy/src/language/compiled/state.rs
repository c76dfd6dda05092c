//! `ctx.state` in the compiled path. Entries that are not scalars pass through as they are stored.

use super::scalar::{Scalar, Text, Texts};
use crate::language::memory::Token;

/// They are found by a linear search.
const MAX_ENTRIES: usize = 64;

#[derive(Default)]
pub struct State {
    entries: Vec<(Text, Kept)>,
    /// The entries as they were last stored.
    stored: Vec<u8>,
    is_changed: bool,
}

enum Kept {
    Scalar(Scalar),
    Encoded(Box<[u8]>),
}

fn scalar(token: &Token<'_>, texts: &mut Texts) -> Option<Scalar> {
    match *token {
        Token::None => Some(Scalar::None),
        Token::Bool(flag) => Some(Scalar::Bool(flag)),
        Token::Int(number) => Scalar::int(number),
        Token::Float(number) => Some(Scalar::Float(number)),
        Token::Text(text) => texts.intern(text).map(Scalar::Text),
        Token::List(_) | Token::Tuple(_) | Token::Dict(_) => None,
    }
}

fn token(value: Scalar, texts: &Texts) -> Token<'_> {
    match value {
        Scalar::None => Token::None,
        Scalar::Bool(flag) => Token::Bool(flag),
        Scalar::Int(number) => Token::Int(number),
        Scalar::Float(number) => Token::Float(number),
        Scalar::Text(text) => Token::Text(texts.get(text)),
    }
}

fn text(key: Scalar) -> Option<Text> {
    if let Scalar::Text(text) = key { Some(text) } else { None }
}

impl State {
    /// Reads the stored state, unless this still is it.
    #[inline]
    pub fn open(&mut self, stored: &[u8], texts: &mut Texts) -> Option<()> {
        if self.is_changed || self.stored != stored { self.read(stored, texts) } else { Some(()) }
    }

    fn read(&mut self, stored: &[u8], texts: &mut Texts) -> Option<()> {
        self.is_changed = true;
        self.entries.clear();
        let mut bytes = stored;
        while !bytes.is_empty() {
            let key = text(scalar(&Token::take(&mut bytes), texts)?).filter(|_| self.entries.len() < MAX_ENTRIES)?;
            let (start, value) = (bytes, Token::take(&mut bytes));
            let mut contents = value.contents();
            while contents > 0 {
                contents = contents - 1 + Token::take(&mut bytes).contents();
            }
            let encoded = || Kept::Encoded(start[..start.len() - bytes.len()].into());
            self.entries.push((key, scalar(&value, texts).map_or_else(encoded, Kept::Scalar)));
        }
        stored.clone_into(&mut self.stored);
        self.is_changed = false;
        Some(())
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// `Some(None)` if it has no such key.
    #[inline]
    pub fn place_of(&self, key: Scalar) -> Option<Option<usize>> {
        let key = text(key)?;
        Some(self.entries.iter().position(|(own, _)| *own == key))
    }

    #[inline]
    pub fn get(&self, key: Scalar, otherwise: Option<Scalar>) -> Option<Scalar> {
        match self.place_of(key)?.map(|place| &self.entries[place].1) {
            Some(Kept::Scalar(value)) => Some(*value),
            Some(Kept::Encoded(_)) => None,
            None => otherwise,
        }
    }

    pub fn set(&mut self, key: Scalar, value: Scalar) -> Option<()> {
        if matches!(value, Scalar::Float(number) if number.is_nan()) {
            return None;
        }
        match self.place_of(key)? {
            // Zeros of two signs are equal, and are stored differently.
            Some(place) if matches!(self.entries[place].1, Kept::Scalar(old) if old == value && old != Scalar::Float(0.0)) =>
            {
                return Some(());
            }
            Some(place) => self.entries[place].1 = Kept::Scalar(value),
            None => self.entries.push((text(key)?, Kept::Scalar(value))),
        }
        self.is_changed = true;
        Some(())
    }

    pub fn remove(&mut self, key: Scalar) -> Option<()> {
        if let Some(place) = self.place_of(key)? {
            self.entries.remove(place);
            self.is_changed = true;
        }
        Some(())
    }

    /// What is to be stored, if the call has set anything.
    #[inline]
    pub fn close(&mut self, texts: &Texts) -> Option<&[u8]> {
        std::mem::take(&mut self.is_changed).then(|| {
            self.stored.clear();
            for (key, value) in &self.entries {
                Token::Text(texts.get(*key)).put(&mut self.stored);
                match value {
                    Kept::Scalar(value) => token(*value, texts).put(&mut self.stored),
                    Kept::Encoded(bytes) => self.stored.extend_from_slice(bytes),
                }
            }
            &self.stored[..]
        })
    }
}
