//! Ledgers as released versions wrote them.

use shipctl::git::Git;
use shipctl::ids::{UnitId, UnitRef};
use shipctl::ledger::Ledger;

use crate::support::TestRepo;

#[test]
fn format_1_ledger_is_read_completely() {
    let (repo, dump) = (TestRepo::new(), include_str!("format-1.sql"));
    repo.write_file(".git/shipctl/ledger.db", "");
    let file = rusqlite::Connection::open(repo.path.join(".git/shipctl/ledger.db")).unwrap();
    file.execute_batch(dump).unwrap();
    let count_rows = |table: &str| dump.matches(&format!("INSERT INTO \"{table}\"")).count();

    let status = repo.run_shipctl(&["status", "--all", "--json"]).assert_exit_code(0).parse_json();
    let units = status["units"].as_array().unwrap().iter();
    let states: Vec<_> = units.map(|unit| unit["state"]["name"].as_str().unwrap()).collect();
    assert_eq!(states, ["merged", "question", "died", "skipped", "coding", "person_merge"]);

    let ledger = Ledger::open(&Git::discover(&repo.path).unwrap()).unwrap().unwrap();
    let (mut events, mut contracts) = (0, 0);
    for run in ledger.list_runs().unwrap() {
        let log = ledger
            .list_events(&UnitRef { plan: run.id.clone(), unit: UnitId::new("orchestrator") }, 0);
        events += log.unwrap().len();
        for unit in ledger.load_units(&run.id).unwrap().values() {
            events += ledger.list_events(&unit.name, 0).unwrap().len();
            contracts += ledger.get_contract(&unit.name).unwrap().iter().count();
        }
        assert_eq!(
            ledger.get_orchestrator_state(&run.id).unwrap().created_units.len(),
            usize::from(run.id.as_str() == "ask")
        );
    }
    assert_eq!((events, contracts), (count_rows("events"), count_rows("contracts")));
    assert!(
        (1..=count_rows("orders"))
            .all(|number| ledger.get_command_result(number as i64).unwrap() == Some(Ok(())))
    );
}
