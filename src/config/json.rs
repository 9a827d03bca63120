//! JSON as a config needs it: no repeated keys, a bounded size, and errors that name the key.

use std::cell::Cell;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::error::suggestion;
use crate::{Error, Result, limits};

/// `Value`'s own parser would let the later of two equal keys win in silence.
pub fn parse(text: &str) -> serde_json::Result<Value> {
    let mut deserializer = serde_json::Deserializer::from_str(text);
    let value = Strict(&Cell::new(0)).deserialize(&mut deserializer)?;
    deserializer.end().map(|()| value)
}

/// JSON if it is, and otherwise a string.
pub fn parse_or_string(text: &str) -> Value {
    parse(text).unwrap_or_else(|_| text.into())
}

/// Holds the count of values so far.
#[derive(Clone, Copy)]
struct Strict<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Strict<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.0.replace(self.0.get() + 1) == limits::CONFIG_VALUES {
            return Err(D::Error::custom(format!(
                "more than the limit of {} values",
                limits::CONFIG_VALUES
            )));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, scalar: $type) -> Result<Value, E> {
            Ok(scalar.into())
        })*
    };
}

impl<'de> Visitor<'de> for Strict<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element_seed(self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(A::Error::custom(format!("the key `{key}` is given twice")));
            }
            map.insert(key, entries.next_value_seed(self)?);
        }
        Ok(map.into())
    }
}

/// Reads `value` as a `T`. An unknown key or word brings the nearest known one.
pub fn typed<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let mut cause =
            error.inner().to_string().replace("field `", "key `").replace("variant `", "word `");
        cause = cause.replace("expected f64", "expected a number");
        if cause.starts_with("unknown") {
            let mut quoted = cause.split('`').skip(1).step_by(2);
            let hint = suggestion(quoted.next().unwrap_or_default(), quoted);
            if !hint.is_empty() {
                cause = cause.split(", expected").next().unwrap_or_default().to_owned() + &hint;
            }
        }
        let path = error.path().to_string();
        Error::Input(if path == "." { cause } else { format!("{path}: {cause}") })
    })
}

/// Puts `value` at a path such as `ga.population`, `variables[0].max` or `variables.x.max`.
pub fn set(root: &mut Value, path: &str, value: Value) -> Result<(), String> {
    const DEEPEST: usize = 16;
    if path.split('.').any(str::is_empty) || path.matches(['.', '[']).count() > DEEPEST {
        return Err("this is not a path, such as ga.population".into());
    }
    let mut place = root;
    for part in path.split('.') {
        // `x[1]` is an element if `x` is a list, and otherwise a key like any other.
        let list =
            part.split_once('[').filter(|(name, _)| place.get(name).is_some_and(Value::is_array));
        for key in if list.is_some() { part.split('[').collect() } else { vec![part] } {
            place = child(place, if list.is_some() { key.trim_end_matches(']') } else { key })?;
        }
    }
    *place = value;
    Ok(())
}

fn child<'a>(parent: &'a mut Value, key: &str) -> Result<&'a mut Value, String> {
    if parent.is_null() {
        *parent = Map::new().into();
    }
    match parent {
        Value::Object(map) => Ok(map.entry(key).or_insert(Value::Null)),
        Value::Array(items) => {
            let index =
                key.parse().ok().or_else(|| items.iter().position(|item| item["name"] == key));
            let length = items.len();
            let item = index.and_then(|index| items.get_mut(index));
            item.ok_or_else(|| {
                format!("a list of {length}, counted from 0, has no element `{key}`")
            })
        }
        other => Err(format!("{other} has no part `{key}`")),
    }
}
