#!/bin/sh
# Reports from a CI job that has curl, jq and a token, but neither dingbus nor a Redis password.
#
#   make test 2>&1 | tail -n 200 | ci-step.sh ops ci:api "$RUN_ID-$ATTEMPT" 'Tests of main'
#
# DINGBUS_API is where `dingbus serve` is reached, and CI_TOKEN is the secret of [tokens.ci].
# The event id makes curl's retries, and a rerun of this step, harmless.
set -eu

jq --raw-input --slurp --compact-output \
  --arg recipient "$1" --arg source "$2" --arg event_id "$3" --arg subject "$4" \
  '{$recipient, $source, $event_id, $subject, body: ., on_conflict: "keep-first"}' |
  curl --silent --show-error --fail-with-body --retry 8 --retry-connrefused --max-time 30 \
    --header "Authorization: Bearer $CI_TOKEN" --json @- "$DINGBUS_API/v1/events"
