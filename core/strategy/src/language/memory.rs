//! `ctx.state` between calls. The encoding keeps every bit of a float and the order of keys.

use serde::{Deserialize, Serialize};
use starlark::environment::Module;
use starlark::values::dict::{AllocDict, DictRef};
use starlark::values::float::StarlarkFloat;
use starlark::values::list::{AllocList, ListRef};
use starlark::values::tuple::{AllocTuple, TupleRef};
use starlark::values::{Heap, UnpackValue, Value, ValueLike};

use super::failure::shorten;
use crate::budget::STATE_DEPTH;

const PREVIEW_BYTES: usize = 200;

/// A container gives its length, and its contents follow. The outermost dict has no token.
#[derive(Serialize, Deserialize)]
pub enum Token<'a> {
    None,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(&'a str),
    List(usize),
    Tuple(usize),
    Dict(usize),
}

impl<'a> Token<'a> {
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Self {
        let token;
        (token, *bytes) = postcard::take_from_bytes(bytes).expect("`put` wrote it");
        token
    }

    #[inline]
    pub fn put(&self, bytes: &mut Vec<u8>) {
        postcard::to_io(self, bytes).expect("a vector takes any length");
    }

    /// How many values follow as its contents.
    pub fn contents(&self) -> usize {
        match *self {
            Self::List(length) | Self::Tuple(length) => length,
            Self::Dict(length) => 2 * length,
            _ => 0,
        }
    }
}

/// How a state begins, as a script would print it.
pub fn preview(state: &[u8]) -> String {
    Module::with_temp_heap(|module| shorten(decode(state, module.heap()).to_repr(), PREVIEW_BYTES))
}

/// The error is a reason for quarantine.
pub fn encode(state: Value<'_>, most: usize) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::with_capacity(64);
    for (key, value) in DictRef::from_value(state).expect("ctx.state cannot be replaced").iter() {
        write(key, 1, most, &mut bytes)
            .and_then(|()| write(value, 1, most, &mut bytes))
            .map_err(|fault| format!("ctx.state[{}] {fault}", shorten(key.to_repr(), 60)))?;
    }
    Ok(bytes)
}

fn write(value: Value<'_>, depth: usize, most: usize, bytes: &mut Vec<u8>) -> Result<(), String> {
    if depth > STATE_DEPTH {
        return Err(format!("is nested more than {STATE_DEPTH} deep"));
    }
    let mut put = |token: Token<'_>| {
        token.put(bytes);
        if bytes.len() > most { Err(format!("takes the state past {} KiB", most >> 10)) } else { Ok(()) }
    };
    if let Some(text) = value.unpack_str() {
        put(Token::Text(text))
    } else if let Some(number) = value.unpack_i32() {
        put(Token::Int(number.into()))
    } else if let Some(&StarlarkFloat(number)) = value.downcast_ref() {
        if number.is_nan() { Err("holds NaN".to_owned()) } else { put(Token::Float(number)) }
    } else if let Some(flag) = value.unpack_bool() {
        put(Token::Bool(flag))
    } else if value.is_none() {
        put(Token::None)
    } else if let Some(list) = ListRef::from_value(value) {
        put(Token::List(list.len()))?;
        list.iter().try_for_each(|item| write(item, depth + 1, most, bytes))
    } else if let Some(tuple) = TupleRef::from_value(value) {
        put(Token::Tuple(tuple.len()))?;
        tuple.iter().try_for_each(|item| write(item, depth + 1, most, bytes))
    } else if let Some(dict) = DictRef::from_value(value) {
        put(Token::Dict(dict.len()))?;
        dict.iter().flat_map(<[_; 2]>::from).try_for_each(|item| write(item, depth + 1, most, bytes))
    } else {
        match i64::unpack_value(value) {
            Ok(Some(number)) => put(Token::Int(number)),
            Err(_) => Err("holds an integer of more than 64 bits".to_owned()),
            Ok(None) => Err(format!(
                "holds a {}; only numbers, strings, bools, None, lists, tuples and dicts can be kept",
                value.get_type()
            )),
        }
    }
}

pub fn decode<'v>(mut bytes: &[u8], heap: Heap<'v>) -> Value<'v> {
    let entries = std::iter::from_fn(|| (!bytes.is_empty()).then(|| (read(&mut bytes, heap), read(&mut bytes, heap))));
    heap.alloc(AllocDict(entries))
}

fn read<'v>(bytes: &mut &[u8], heap: Heap<'v>) -> Value<'v> {
    match Token::take(bytes) {
        Token::None => Value::new_none(),
        Token::Bool(flag) => Value::new_bool(flag),
        Token::Int(number) => heap.alloc(number),
        Token::Float(number) => heap.alloc(number),
        Token::Text(text) => heap.alloc(text),
        Token::List(length) => heap.alloc(AllocList((0..length).map(|_| read(bytes, heap)).collect::<Vec<_>>())),
        Token::Tuple(length) => heap.alloc(AllocTuple((0..length).map(|_| read(bytes, heap)).collect::<Vec<_>>())),
        Token::Dict(length) => heap.alloc(AllocDict((0..length).map(|_| (read(bytes, heap), read(bytes, heap))))),
    }
}
