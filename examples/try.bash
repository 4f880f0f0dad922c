# shellcheck shell=bash
# Sourced by the recipes, to tell the one failure that they expect from all others.

# try ERROR COMMAND... returns 1 if COMMAND fails with ERROR, such as 'File exists'.
# Any other failure, such as a lost quorum, ends the script.
try() {
	local -r expected=$1
	local message
	shift
	{ message=$(LC_ALL=C "$@" 2>&1 >&9); } 9>&1 && return
	[[ $message == *": $expected" ]] && return 1
	printf '%s\n' "$message" >&2
	exit 1
}
