//! Edits of TOML that keep its comments and its layout.

use std::{fmt, mem};

use toml_edit::visit_mut::{VisitMut, visit_table_mut};
use toml_edit::{Array, DocumentMut, Item, RawString, Table, TableLike, Value};

use crate::policy::PolicyError;
use crate::text::printable;

/// The longest list that is written on one line.
const WIDEST: usize = 90;
const INDENT: &str = "\n    ";

/// A TOML file that is being edited. Values are given as TOML text.
pub(super) struct Layout {
    /// The comments that open the file. They stay above any new setting.
    head: String,
    document: DocumentMut,
    /// New tables, which go below all else.
    tail: String,
}

impl Layout {
    pub(super) fn parse(text: &str) -> Result<Self, PolicyError> {
        let comments = text.split_inclusive('\n').take_while(|line| line.starts_with('#'));
        let (head, body) = text.split_at(comments.map(str::len).sum());
        let is_apart = body.is_empty() || body.starts_with('\n');
        let (head, body) = if is_apart { (head, body) } else { ("", text) };
        let document = body
            .parse()
            .map_err(|error: toml_edit::TomlError| PolicyError(printable(error.message())))?;
        Ok(Self { head: head.into(), document, tail: String::new() })
    }

    pub(super) fn root(&mut self) -> &mut dyn TableLike {
        self.document.as_table_mut()
    }

    /// A table of the top level, which is made if it is not there.
    pub(super) fn table(&mut self, name: &str) -> &mut dyn TableLike {
        let item = &mut self.document[name];
        if !item.is_table_like() {
            *item = toml_edit::table();
        }
        item.as_table_like_mut().expect("it is a table by now")
    }

    /// One of the tables of this name, in either of the forms that TOML has for them.
    pub(super) fn entry(&mut self, name: &str, place: usize) -> Option<&mut dyn TableLike> {
        match self.document.get_mut(name)? {
            Item::ArrayOfTables(tables) => Some(tables.get_mut(place)?),
            other => Some(other.as_array_mut()?.get_mut(place)?.as_inline_table_mut()?),
        }
    }

    /// Adds a table of this name, from the lines of its `body`.
    pub(super) fn add_entry(&mut self, name: &str, body: &str) {
        match self.document.get_mut(name).and_then(Item::as_array_mut) {
            Some(inline) => {
                let table = body.parse::<DocumentMut>().expect("we wrote it as TOML").into_table();
                push(inline, table.into_inline_table().into());
            }
            None => self.tail += &format!("\n[[{name}]]\n{body}"),
        }
    }

    /// Removes a table of this name. The comments above it stay, as they may be about others too.
    pub(super) fn remove_entry(&mut self, name: &str, place: usize) {
        let table = match self.document.get_mut(name) {
            Some(Item::ArrayOfTables(tables)) => tables.remove(place),
            Some(Item::Value(Value::Array(inline))) => return remove(inline, place),
            _ => return,
        };
        let comments = raw(table.decor().prefix());
        if !comments.contains('#') {
            return;
        }
        let mut next = None;
        EachHeader(|other: &mut Table| {
            if other.position() > table.position() && (next.is_none() || other.position() < next) {
                next = other.position();
            }
        })
        .visit_document_mut(&mut self.document);
        if next.is_none() {
            let trailing = format!("{comments}{}", raw(Some(self.document.trailing())));
            return self.document.set_trailing(trailing);
        }
        EachHeader(|other: &mut Table| {
            if other.position() == next {
                let prefix = format!("{comments}{}", raw(other.decor().prefix()));
                other.decor_mut().set_prefix(prefix);
            }
        })
        .visit_document_mut(&mut self.document);
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.head.clone();
        for (part, gap) in [(&self.document.to_string(), !text.is_empty()), (&self.tail, false)] {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            if gap && !part.is_empty() && !part.starts_with('\n') {
                text.push('\n');
            }
            text += part;
        }
        formatter.write_str(&text)
    }
}

/// Calls a function on each table that has a `[header]`.
struct EachHeader<F>(F);

impl<F: FnMut(&mut Table)> VisitMut for EachHeader<F> {
    fn visit_table_mut(&mut self, table: &mut Table) {
        if !table.is_implicit() && !table.is_dotted() {
            (self.0)(table);
        }
        visit_table_mut(self, table);
    }
}

/// A list as TOML text: on one line if that is short, and else with a line for each entry.
pub(super) fn list(entries: impl IntoIterator<Item = String>) -> String {
    let entries = Vec::from_iter(entries);
    match entries.join(", ") {
        line if line.len() <= WIDEST => format!("[{line}]"),
        _ => format!("[{INDENT}{},\n]", entries.join(&format!(",{INDENT}"))),
    }
}

/// Sets a key. The comments above it and beside it stay.
pub(super) fn set(table: &mut dyn TableLike, key: &str, text: &str) {
    let mut new = value(text);
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, Item::Value(new))),
    }
}

/// Writes one line of comment above a key of the top level.
pub(super) fn comment(table: &mut dyn TableLike, key: &str, text: &str) {
    if let Some(mut key) = table.key_mut(key) {
        let prefix = format!("{}# {}\n", raw(key.leaf_decor().prefix()), printable(text));
        key.leaf_decor_mut().set_prefix(prefix);
    }
}

/// Takes the entries at the places `gone`, in rising order, from the list under a key, and adds others.
pub(super) fn edit_list(table: &mut dyn TableLike, key: &str, gone: &[usize], added: Vec<String>) {
    let Some(item) = table.get_mut(key) else { return set(table, key, &list(added)) };
    if item.is_array_of_tables() {
        item.make_value();
    }
    let Some(array) = item.as_array_mut() else { return };
    added.iter().for_each(|text| push(array, value(text)));
    gone.iter().rev().for_each(|place| remove(array, *place));
}

/// A number that TOML has no room for becomes a string, which the policy's reader then refuses.
fn value(text: &str) -> Value {
    text.parse().unwrap_or_else(|_| text.into())
}

fn raw(text: Option<&RawString>) -> &str {
    text.and_then(RawString::as_str).unwrap_or_default()
}

/// Adds an entry, on a line of its own if the last one has that.
fn push(array: &mut Array, mut entry: Value) {
    let mut trailing = raw(Some(array.trailing())).to_owned();
    let mut prefix = String::new();
    if let Some(last) = array.iter_mut().last() {
        let decor = mem::take(last.decor_mut());
        last.decor_mut().set_prefix(raw(decor.prefix()));
        trailing.insert_str(0, raw(decor.suffix()));
        let indent = raw(decor.prefix()).rsplit_once('\n');
        prefix = indent.map_or(" ".into(), |(_, indent)| format!("\n{indent}"));
    }
    // A comment beside the last entry stays beside it.
    if let Some((comments, end)) = trailing.rsplit_once('\n').filter(|_| trailing.contains('#')) {
        prefix = format!("{comments}{}", if prefix.contains('\n') { &prefix } else { INDENT });
        trailing = format!("\n{end}");
    }
    entry.decor_mut().set_prefix(prefix);
    array.push_formatted(entry);
    array.set_trailing(trailing);
}

/// Removes an entry. The comments round it stay.
fn remove(array: &mut Array, place: usize) {
    let entry = array.remove(place);
    let (prefix, suffix) = (raw(entry.decor().prefix()), raw(entry.decor().suffix()));
    let before = |following: &str| match prefix.rsplit_once('\n') {
        Some((comments, _)) if prefix.contains('#') && following.contains('\n') => {
            format!("{comments}{following}")
        }
        _ if prefix.contains('#') || place == 0 && !following.contains('\n') => {
            format!("{prefix}{}", following.trim_start())
        }
        _ => following.to_owned(),
    };
    match array.get_mut(place) {
        Some(next) => {
            let prefix = before(&format!("{suffix}{}", raw(next.decor().prefix())));
            next.decor_mut().set_prefix(prefix);
        }
        None => array.set_trailing(before(&format!("{suffix}{}", raw(Some(array.trailing()))))),
    }
}
