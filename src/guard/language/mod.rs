//! The language-specific part of the guard: how each language declares and marks tests.

mod block_kind;
mod csharp;
mod file_path;
mod go;
mod interface;
mod javascript;
mod jvm;
mod path_class;
mod php;
mod python;
mod ruby;
mod rust;

pub(crate) use self::block_kind::BlockKind;
pub(crate) use self::file_path::{CollectionConfidence, FilePath};
pub(crate) use self::interface::Language;
pub(crate) use self::path_class::PathClass;
