# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_shipctl_global_optspecs
    string join \n v/verbose h/help V/version
end

function __fish_shipctl_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_shipctl_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_shipctl_using_subcommand
    set -l cmd (__fish_shipctl_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c shipctl -n "__fish_shipctl_needs_command" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_needs_command" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_needs_command" -s V -l version -d 'Print version'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "demo" -d 'Run a sample plan, with no API key or network'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "init" -d 'Configure a repository: write a short .shipctl.yml and a starter plan'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "doctor" -d 'Check git, agents, logins, the sandbox, gates and the forge'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "trust" -d 'Show the privileged settings, and accept them for this clone'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "plan" -d 'Show, check or draw a plan without running it'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "contract" -d 'Print a unit\'s contract as its agents receive it'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "run" -d 'Run a plan, or continue it'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "ask" -d 'Send a request in natural language to the orchestrator'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "status" -d 'Show the actions that need you, and the state of the latest plan\'s units'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "log" -d 'Show a unit\'s history: its children\'s activity, findings, replies and decisions'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "report" -d 'Write an HTML report of the latest plan\'s run, and print its path'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "reply" -d 'Answer a unit\'s question, send instructions to its agent, or reopen it'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "merge" -d 'Merge an approved unit'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "resume" -d 'Continue the latest run with its options'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "stop" -d 'Stop a unit, or all active units, and keep the work'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "skip" -d 'Mark a unit as done without running it'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "clean" -d 'Remove the workspaces whose work is saved on a branch'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "guard" -d 'Find tests that a change removes or weakens'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "specs" -d 'Check specs against the code, or list those that a change touches'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "hook" -d 'Install or remove a pre-push hook that runs the guard'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "completions" -d 'Print a completion script, which also completes unit ids'
complete -c shipctl -n "__fish_shipctl_needs_command" -f -a "schema" -d 'Print the JSON Schema of .shipctl.yml, for validation and completion in editors'
complete -c shipctl -n "__fish_shipctl_using_subcommand demo" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand demo" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand init" -l agent -d 'The agent to use [default: the first one found on PATH]' -r -f -a "claude\t''
codex\t''
pi\t''"
complete -c shipctl -n "__fish_shipctl_using_subcommand init" -l merge -d 'Who merges a unit that has passed review [default: person]' -r -f -a "person\t''
runner\t''"
complete -c shipctl -n "__fish_shipctl_using_subcommand init" -s y -l yes -d 'Do not prompt'
complete -c shipctl -n "__fish_shipctl_using_subcommand init" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand init" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand doctor" -l agent -d 'Check this agent instead of the configured one' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand doctor" -l quick -d 'Do not run set-up and the gates'
complete -c shipctl -n "__fish_shipctl_using_subcommand doctor" -l json -d 'Print the checks as JSON'
complete -c shipctl -n "__fish_shipctl_using_subcommand doctor" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand doctor" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand trust" -l check -d 'Only show the settings, and exit 1 if one is untrusted'
complete -c shipctl -n "__fish_shipctl_using_subcommand trust" -l revoke -d 'Remove every acceptance that this clone has stored'
complete -c shipctl -n "__fish_shipctl_using_subcommand trust" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand trust" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and not __fish_seen_subcommand_from show check graph" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and not __fish_seen_subcommand_from show check graph" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and not __fish_seen_subcommand_from show check graph" -f -a "show" -d 'Show the parsed units, and the source text of each dependency'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and not __fish_seen_subcommand_from show check graph" -f -a "check" -d 'Report the errors in plans, and the ambiguous text whose meaning was guessed'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and not __fish_seen_subcommand_from show check graph" -f -a "graph" -d 'Draw the dependency graph, with each unit\'s state and the critical path'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from show" -l json -d 'Print JSON'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from show" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from show" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from check" -l base -d 'Fail if a plan that was `accepted` at this revision has a different body now' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from check" -l json -d 'Print JSON'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from check" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from check" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from graph" -l format -d 'The output format' -r -f -a "text\t''
mermaid\t''"
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from graph" -l id -d 'The id that the plan was run under, if `run` was given one' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from graph" -l mermaid -d 'The same as `--format mermaid`'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from graph" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand plan; and __fish_seen_subcommand_from graph" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand contract" -l json -d 'Print JSON, as a `command` agent receives it'
complete -c shipctl -n "__fish_shipctl_using_subcommand contract" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand contract" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l task -d 'Run a single unit that this text describes' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l pr -d 'Run a single unit that adopts this pull request' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l unit -d 'Run only this unit, and reopen it if it has ended; may be repeated' -r -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -s j -l jobs -d 'The maximum number of concurrent children [default: 3]' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l agent -d 'The agent to use: claude, codex, pi, or one from .shipctl.yml' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l base -d 'The branch that units land on, created if missing [default: the current branch]' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l merge -d 'Who merges a unit that has passed review' -r -f -a "person\t''
runner\t''"
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l composer -d 'What selects the next unit [default: graph for a plan]' -r -f -a "graph\t'Every ready unit, longest chain first'
shadow\t'The graph, with a record of what the orchestrator would have done'
orchestrator\t'A model, after every ending, wait and reply'"
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l id -d 'The plan id, which is used in the ledger and in branch names' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l integrate -d 'Land units on plan/<plan-id>/all, which you merge once at the end'
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l dry-run -d 'Show what would run, and change nothing'
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l wait -d 'Keep running when all remaining units wait for your input'
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -l json -d 'Print events to stdout as JSON, one per line'
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand run" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l save -d 'Write the units that the orchestrator has created to a new plan file' -r -F
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -s j -l jobs -d 'The maximum number of concurrent children [default: 3]' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l agent -d 'The agent to use: claude, codex, pi, or one from .shipctl.yml' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l base -d 'The branch that units land on, created if missing [default: the current branch]' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l merge -d 'Who merges a unit that has passed review' -r -f -a "person\t''
runner\t''"
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l composer -d 'What selects the next unit [default: graph for a plan]' -r -f -a "graph\t'Every ready unit, longest chain first'
shadow\t'The graph, with a record of what the orchestrator would have done'
orchestrator\t'A model, after every ending, wait and reply'"
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l id -d 'The plan id, which is used in the ledger and in branch names' -r
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l integrate -d 'Land units on plan/<plan-id>/all, which you merge once at the end'
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l dry-run -d 'Show what would run, and change nothing'
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l wait -d 'Keep running when all remaining units wait for your input'
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -l json -d 'Print events to stdout as JSON, one per line'
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand ask" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand status" -l all -d 'Show every unit of every plan in the ledger'
complete -c shipctl -n "__fish_shipctl_using_subcommand status" -l json -d 'Print JSON'
complete -c shipctl -n "__fish_shipctl_using_subcommand status" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand status" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand log" -s f -l follow -d 'Keep printing until the unit or the run ends'
complete -c shipctl -n "__fish_shipctl_using_subcommand log" -l full -d 'Also show shipctl\'s own steps, and do not truncate program output'
complete -c shipctl -n "__fish_shipctl_using_subcommand log" -l json -d 'Print JSON, one event per line'
complete -c shipctl -n "__fish_shipctl_using_subcommand log" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand log" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand report" -s o -l output -d 'The output file, or - for stdout [default: .git/shipctl/<plan-id>.report.html]' -r -F
complete -c shipctl -n "__fish_shipctl_using_subcommand report" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand report" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand reply" -l wait -d 'Keep running when all remaining units wait for your input'
complete -c shipctl -n "__fish_shipctl_using_subcommand reply" -l json -d 'Print events to stdout as JSON, one per line'
complete -c shipctl -n "__fish_shipctl_using_subcommand reply" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand reply" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand merge" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand merge" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand resume" -l wait -d 'Keep running when all remaining units wait for your input'
complete -c shipctl -n "__fish_shipctl_using_subcommand resume" -l json -d 'Print events to stdout as JSON, one per line'
complete -c shipctl -n "__fish_shipctl_using_subcommand resume" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand resume" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand stop" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand stop" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand skip" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand skip" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand clean" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand clean" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand guard" -l format -d 'The output format' -r -f -a "text\t''
json\t''
github\t''
sarif\t''"
complete -c shipctl -n "__fish_shipctl_using_subcommand guard" -l staged -d 'Compare the index with HEAD'
complete -c shipctl -n "__fish_shipctl_using_subcommand guard" -l each -d 'Check each commit of the range separately, and print how many have findings'
complete -c shipctl -n "__fish_shipctl_using_subcommand guard" -l strict -d 'Also fail on `check` findings'
complete -c shipctl -n "__fish_shipctl_using_subcommand guard" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand guard" -s h -l help -d 'Print help (see more with \'--help\')'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and not __fish_seen_subcommand_from check coverage" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and not __fish_seen_subcommand_from check coverage" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and not __fish_seen_subcommand_from check coverage" -f -a "check" -d 'Fail if a spec names a path or a proof that does not exist'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and not __fish_seen_subcommand_from check coverage" -f -a "coverage" -d 'List the specs that a change touches, and the source files that none covers'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and __fish_seen_subcommand_from check" -l json -d 'Print JSON'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and __fish_seen_subcommand_from check" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and __fish_seen_subcommand_from check" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and __fish_seen_subcommand_from coverage" -l json -d 'Print JSON'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and __fish_seen_subcommand_from coverage" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand specs; and __fish_seen_subcommand_from coverage" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and not __fish_seen_subcommand_from install uninstall pre-push" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and not __fish_seen_subcommand_from install uninstall pre-push" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and not __fish_seen_subcommand_from install uninstall pre-push" -f -a "install" -d 'Run the guard before each push, and keep any existing hook running'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and not __fish_seen_subcommand_from install uninstall pre-push" -f -a "uninstall" -d 'Remove the guard from the pre-push hook'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and not __fish_seen_subcommand_from install uninstall pre-push" -f -a "pre-push" -d 'The command that the hook runs'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and __fish_seen_subcommand_from install" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and __fish_seen_subcommand_from install" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and __fish_seen_subcommand_from uninstall" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and __fish_seen_subcommand_from uninstall" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and __fish_seen_subcommand_from pre-push" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand hook; and __fish_seen_subcommand_from pre-push" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand completions" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand completions" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand schema" -s v -l verbose -d 'Log git commands, requests, retries and transitions to stderr; -vv adds every detail'
complete -c shipctl -n "__fish_shipctl_using_subcommand schema" -s h -l help -d 'Print help'
complete -c shipctl -n "__fish_shipctl_using_subcommand contract" -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand status" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand log" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand reply" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand merge" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand resume" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand stop" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
complete -c shipctl -n "__fish_shipctl_using_subcommand skip" -f -a "(shipctl unit-ids -- (commandline -opc) 2>/dev/null)"
