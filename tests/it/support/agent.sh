#!/bin/sh
# The scripted agent of the tests. `$1` is the fixture's script directory. Turn N of a unit and role sources
# `<unit>-<role>.N.sh`, or else the highest-numbered one, which can use the functions and variables below.
script_directory=$1
call=$SHIPCTL_UNIT-$SHIPCTL_ROLE
turn=1
while [ -e "$script_directory/$call.$turn.prompt" ]; do turn=$((turn + 1)); done
cp "$SHIPCTL_INPUT" "$script_directory/$call.$turn.input"
ls -A >"$script_directory/$call.$turn.entries"
cat >"$script_directory/$call.$turn.prompt"
echo "$SHIPCTL_UNIT $SHIPCTL_ROLE $$ $SHIPCTL_STEP" >>"$script_directory/calls"

# Creates the `.held` marker file, then waits for `ProjectFixture::release_agents`.
hold() {
    : >"$script_directory/$call.held"
    while [ -d "$script_directory" ] && [ ! -e "$script_directory/${1:-go}" ]; do sleep 0.02; done
}
commit() { git add -A && git commit -q -m "${1:-work}"; }
# Prints one JSON object with the fields `$2` for each id in the input that starts with `$1`.
format_dispositions() { grep -o "\"id\":\"$1[0-9]*\"" "$SHIPCTL_INPUT" | sort -u | sed "s/.*/{&,$2}/" | paste -sd, -; }

title="feat: build $SHIPCTL_UNIT" handoff='{}' extra_fields='' verdict=approve findings='' strength=intact
result=
script=$turn
while [ "$script" -gt 0 ] && [ ! -e "$script_directory/$call.$script.sh" ]; do script=$((script - 1)); done
if [ "$script" -gt 0 ]; then
    . "$script_directory/$call.$script.sh"
elif [ "$SHIPCTL_ROLE" = coding ]; then
    echo "$SHIPCTL_UNIT" >"$SHIPCTL_UNIT.txt"
fi

[ -n "$result" ] || case $SHIPCTL_ROLE in
orchestrate) result='{"act":"done","why":"Nothing is left."}' ;;
explore) result='{"report":"Nothing was found."}' ;;
review)
    guard=$(format_dispositions G "\"disposition\":\"$strength\",\"why\":\"Checked.\"")
    result="{\"verdict\":\"$verdict\",\"summary\":\"Read it.\",\"findings\":[$findings],\"guard\":[$guard]}"
    ;;
*)
    fixed=$(format_dispositions F '"action":"fixed","why":"Done."')
    result="{\"title\":\"$title\",\"description\":\"Builds it.\",\"handoff\":$handoff,\"dispositions\":[$fixed]${extra_fields:+,$extra_fields}}"
    ;;
esac
printf '%s' "$result" >"$SHIPCTL_RESULT"
