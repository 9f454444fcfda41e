//! Agent tests. Those that need the real CLIs are ignored by default and run by `.ci/agents`.

mod all_agents;
mod fixture;
mod mock_model;
mod offline;
mod per_agent;
mod provider_streams;
