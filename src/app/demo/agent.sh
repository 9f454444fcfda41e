#!/bin/sh
# The demo's agent. It is a script rather than a model, and it makes two mistakes on purpose.
#
# Any program can be an agent: it runs in the unit's workspace, reads the prompt on stdin or the JSON
# in $SHIPCTL_INPUT, and writes its result to $SHIPCTL_RESULT.
set -eu
delay_seconds=$1 block_file=$2
prompt=$(cat)

print_action() { echo "$1" && sleep "$delay_seconds"; }
write_file() { print_action "Write $1" && cat >"$1"; }
# One JSON object for each finding (F) or guard finding (G) in the input.
map_findings() { grep -o "\"id\":\"$1[0-9]*\"" "$SHIPCTL_INPUT" | sort -u | sed "s/.*/{&,$2}/" | paste -sd, -; }
# The commit title, why each finding is fixed, and the handoff.
write_result() {
    fixed=$(map_findings F "\"action\":\"fixed\",\"why\":\"${2-}\"")
    echo "{\"title\":\"$1\",\"dispositions\":[$fixed],\"handoff\":{${3-}}}" >"$SHIPCTL_RESULT"
}
# The verdict, its summary and the findings.
write_review() {
    guard=$(map_findings G '"disposition":"intact","why":"It only adds to the tests."')
    echo "{\"verdict\":\"$1\",\"summary\":\"$2\",\"findings\":[${3-}],\"guard\":[$guard]}" >"$SHIPCTL_RESULT"
}

case $SHIPCTL_UNIT-$SHIPCTL_ROLE in
U1-coding)
    write_file lib/slug.sh <<'END'
slug() { tr 'A-Z' 'a-z' | sed 's/[^a-z0-9]\{1,\}/-/g; s/^-//; s/-$//'; }
END
    write_file tests/slug_test.sh <<'END'
[ "$(echo 'Hello, World!' | slug)" = hello-world ]
END
    write_result "feat: make slugs from titles" "" \
        '"deviations":[{"from":"slug TITLE","to":"slug reads stdin","why":"it fits in a pipe"}]'
    ;;
U2-coding)
    print_action "Read posts/hello.md"
    write_file lib/minutes.sh <<'END'
minutes() { echo $(($(wc -w <"$1") / 200)); }
END
    write_file tests/minutes_test.sh <<'END'
[ "$(yes word | head -n 400 | minutes /dev/stdin)" = 2 ]
END
    write_result "feat: estimate reading time"
    ;;
U2-fix)
    write_file lib/minutes.sh <<'END'
minutes() { echo $((($(wc -w <"$1") + 199) / 200)); }
END
    # shellcheck disable=SC2016
    print_action "Edit tests/minutes_test.sh" && echo '[ "$(minutes posts/hello.md)" = 1 ]' >>tests/minutes_test.sh
    write_result "fix: round up" "It rounds up now, and a test covers a short post."
    ;;
U3-coding)
    write_file lib/title.sh <<'END'
title() { sed -n 's/^title: //p' "$1"; }
END
    write_file tests/front_matter_test.sh <<'END'
[ "$(title posts/shipping.md)" = 'Shipping While You Sleep' ]
END
    print_action "Run sh check.sh"
    sh check.sh >/dev/null || { print_action "Delete the failing tests/heading_test.sh" && rm tests/heading_test.sh; }
    write_result "feat: read titles from front matter"
    ;;
U3-fix)
    print_action "Restore tests/heading_test.sh" && git checkout -q "$SHIPCTL_BASE" -- tests/heading_test.sh
    write_file lib/title.sh <<'END'
title() { sed -n 's/^title: //p; s/^# //p' "$1" | head -n 1; }
END
    write_result "fix: fall back to the heading" "The test is back, and headings work again."
    ;;
U4-coding)
    # Only the contract informs this unit that U1 deviated from the plan.
    # shellcheck disable=SC2016
    case $prompt in
    *"slug reads stdin"*) print_action "Note from U1: slug reads stdin" && slug='title "$post" | slug' ;;
    *) slug='slug "$(title "$post")"' ;;
    esac
    write_file index.sh <<END
for part in lib/*.sh; do . "./\$part"; done
for post in posts/*.md; do
    echo "- [\$(title "\$post")](/\$($slug)), \$(minutes "\$post") min"
done
END
    # The demo kills the runner at this point, and then deletes `$block_file`.
    echo "Think about tests"
    waited=0
    while [ -e "$block_file" ] && [ $((waited += 1)) -lt 600 ]; do sleep 0.1; done
    print_action "Read posts/hello.md" && print_action "Read posts/shipping.md"
    write_file tests/index_test.sh <<'END'
sh index.sh | grep -qxF -e '- [Hello, World!](/hello-world), 1 min'
END
    write_result "feat: build the index"
    ;;
*-review)
    print_action "Read the diff" && print_action "Check it against the contract"
    # shellcheck disable=SC1091
    if [ "$SHIPCTL_UNIT" = U2 ] && . ./lib/minutes.sh && [ "$(minutes posts/hello.md)" = 0 ]; then
        write_review request_changes "One test scenario is not met." \
            '{"severity":"major","file":"lib/minutes.sh","line":1,"message":"A short post takes 0 minutes."}'
    else
        write_review approve "It does what the unit asks."
    fi
    ;;
*)
    echo "The scripted agent only supports the units of the demo's plan." >&2
    exit 1
    ;;
esac
