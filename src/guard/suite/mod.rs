//! A language-independent model of the tests in one file.

pub(crate) mod assertion;
mod marker;
mod matcher;
mod model;
mod normalized_assertion;
pub(crate) mod table;

pub(crate) use self::assertion::{Assertion, AssertionForm, Reachability, may_contain_assertion};
pub(crate) use self::marker::{MarkerEffect, TestMarker};
pub(crate) use self::model::{Declaration, DeclarationKind, TestSuite};
pub(crate) use self::normalized_assertion::{
    AssertionKey, AssertionStrength, ExpectedValue, NormalizedAssertion,
};
