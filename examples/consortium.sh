#!/usr/bin/env bash
# The walk-through of docs/deploy.md on one machine: a coordinator and three sites, as real
# processes that talk TLS over loopback. Each party's folder is left under OUT.
#
#   bash examples/consortium.sh OUT
set -euo pipefail
out=${1:?Usage: bash examples/consortium.sh OUT}
if [ -e "$out" ] && [ -n "$(ls -A "$out")" ]; then
  echo "$out is not empty. Name a new folder." >&2
  exit 2
fi
if ! command -v fedfire >/dev/null; then
  PATH=$(cd "$(dirname "$0")/.." && pwd)/.venv/bin:$PATH
fi
if ! program=$(command -v fedfire); then
  echo 'fedfire is not installed. In its source folder, run: pip install ".[network]"' >&2
  exit 2
fi
python=$(dirname "$program")/python3
[ -x "$python" ] || python=python3
sites=(forest harbour town)
mkdir -p "$out"
cd "$out"
trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT

echo "== Drawn scenes stand in for each site's pictures"
"$python" -c 'import pathlib, fedfire.data.scenes as s; s.write_scenes(pathlib.Path("pictures"), 7)'
port=$((20000 + RANDOM % 10000)) # It is below the ports that the system gives to connections.

echo "== The coordinator makes an invitation"
fedfire consortium init coordinator --address "127.0.0.1:$port"

echo "== Each site enrols"
for site in "${sites[@]}"; do
  fedfire consortium enrol "$site" coordinator/invitation.json --name "$site"
  # A real site keeps the floors of 100 pictures, and 10 of a class.
  printf 'min_pictures = 10\nmin_per_class = 3\n' >>"$site/site.toml"
done

echo "== The coordinator draws up the roster"
fedfire consortium roster coordinator ./*/*.request.json

echo "== One site reads out its fingerprint, and each accepts the roster only if its own agrees"
read_out=$(fedfire consortium roster forest coordinator/roster.json | sed -n 's/^Fingerprint: //p')
for site in "${sites[@]}"; do
  fedfire consortium roster "$site" coordinator/roster.json --fingerprint "$read_out"
done

echo "== They train"
started=()
for site in "${sites[@]}"; do
  fedfire site "$site" "pictures/$site" --wait 120 >"$site/output.txt" 2>&1 &
  started+=($!)
done
fedfire coordinator coordinator --wait 120
for process in "${started[@]}"; do
  wait "$process"
done

echo "== What the site forest saw"
cat forest/output.txt
echo "== What it sent"
cat forest/sent.log
