# For any POSIX shell.
trap 'echo leaving' EXIT
trap 'echo got USR1' USR1
export GREETING=hello
./app echo "$GREETING" | tr a-z A-Z
echo "substituted $(./app echo text)"
(GREETING=other; ./app exit 3); echo "subshell $?"
./app raise 15 2>/dev/null; echo "killed $?"
./app exit 4 & wait $!; echo "background $?"
yes | ./app copy | head -n 2
./app copy <<END
$GREETING
END
kill -USR1 $$
eval 'echo $((1 / 0))' 2>/dev/null | cat
leave() { return 5; }
leave; echo "function $?"
ls /proc/self/fd
ulimit -n
exit 7
