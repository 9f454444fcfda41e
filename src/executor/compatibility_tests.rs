//! Parses every stored field and variant of a 0.1.0 step directory. Each line of
//! `step-files-0.1.0.jsonl` is a file name and one value of that file.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::step_directory::{InboxMessage, SupervisorResult};
use super::supervisor_spec::SupervisorSpec;
use crate::agent::Activity;

fn load_samples(file_name: &str) -> Vec<Value> {
    let lines = include_str!("step-files-0.1.0.jsonl").lines();
    let samples = lines.map(|line| serde_json::from_str::<(String, Value)>(line).unwrap());
    let values: Vec<_> =
        samples.filter(|(name, _)| name == file_name).map(|(_, value)| value).collect();
    assert!(!values.is_empty(), "no samples of {file_name}");
    values
}

fn reserialize<T: Serialize + DeserializeOwned>(sample: &Value) -> Value {
    let parsed = T::deserialize(sample).unwrap_or_else(|error| panic!("{error}: {sample}"));
    serde_json::to_value(parsed).unwrap()
}

/// Lists the non-null scalars. A renamed `Option` field parses as `None`, which drops its value.
fn list_scalars(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(list_scalars).collect(),
        Value::Object(fields) => fields.values().flat_map(list_scalars).collect(),
        scalar => vec![scalar],
    }
}

/// Fields that were added since 0.1.0 contribute their defaults, so the result may have more values.
fn assert_no_value_is_lost<T: Serialize + DeserializeOwned>(file_name: &str) {
    for sample in load_samples(file_name) {
        let actual = reserialize::<T>(&sample);
        let mut remaining_values = list_scalars(&actual);
        for expected in list_scalars(&sample) {
            let index = remaining_values.iter().position(|value| *value == expected);
            remaining_values
                .swap_remove(index.unwrap_or_else(|| panic!("{expected} is not in {actual}")));
        }
    }
}

#[test]
fn spec_result_and_log_of_0_1_0_are_parsed() {
    assert_no_value_is_lost::<SupervisorSpec>("order.json");
    assert_no_value_is_lost::<SupervisorResult>("receipt.json");
    assert_no_value_is_lost::<Activity>("log.jsonl");
}

#[test]
fn inbox_is_written_as_a_supervisor_of_0_1_0_expects() {
    for sample in load_samples("inbox") {
        assert_eq!(reserialize::<InboxMessage>(&sample), sample);
    }
}
