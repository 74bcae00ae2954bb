//! Shows whether a command that Bowline could not confine has tampered with the journal.

use rusqlite::types::ValueRef;

use super::{Journal, TurnKey};
use crate::error::Error;

/// A hash of the records that a turn's baseline is made from. It is kept in memory, out of the command's reach.
#[derive(Debug, PartialEq, Eq)]
pub struct Seal(blake3::Hash);

impl Journal {
    /// Nobody else changes these records while the turn holds its folder. Contents are checked when they are read.
    pub fn seal(&self, turn: TurnKey) -> Result<Seal, Error> {
        let turns =
            format!("SELECT key FROM turns WHERE key = {turn} OR (is_suspect AND has_ended AND copy = '')");
        let with_changes = format!("{turns} AND (key = {turn} OR key IN (SELECT turn FROM changes))");
        let queries = [
            "SELECT * FROM listings WHERE copy = '' ORDER BY path".to_owned(),
            "SELECT * FROM workspace".to_owned(),
            format!("SELECT key, is_suspect, progress FROM turns WHERE key IN ({with_changes}) ORDER BY key"),
            format!("SELECT * FROM changes WHERE turn IN ({turns}) ORDER BY key"),
        ];
        let mut hasher = blake3::Hasher::new();
        for journal in std::iter::once(self).chain(&self.related) {
            for query in &queries {
                let mut select = journal.connection.prepare(query)?;
                let columns = select.column_count();
                let mut rows = select.query([])?;
                while let Some(row) = rows.next()? {
                    for column in 0..columns {
                        match row.get_ref(column)? {
                            ValueRef::Blob(bytes) | ValueRef::Text(bytes) => {
                                hasher.update(&bytes.len().to_le_bytes()).update(bytes)
                            }
                            ValueRef::Integer(number) => hasher.update(&number.to_le_bytes()),
                            ValueRef::Null | ValueRef::Real(_) => hasher.update(&[0]),
                        };
                    }
                }
            }
        }
        Ok(Seal(hasher.finalize()))
    }
}
