# git starts the CUDA program as a hook, as a filter and as an alias.
set -e
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_AUTHOR_DATE='2020-01-01 00:00Z' GIT_COMMITTER_DATE='2020-01-01 00:00Z' APP="$PWD/app"
rm -rf repository
git init -q repository
git() { command git -C repository -c user.name=A -c user.email=a@example.com "$@"; }
mkdir -p repository/.git/hooks
printf '#!/bin/sh\n"$APP" echo hook >>"$1"\n' >repository/.git/hooks/commit-msg
chmod +x repository/.git/hooks/commit-msg
echo '* diff=cuda' >repository/.gitattributes
git add .
git commit -qm first
git -c diff.cuda.textconv='"$APP" copy <' log -p
git -c alias.fail='!"$APP" exit 3' fail
