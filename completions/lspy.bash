# Bash completion for lspy.  It asks the program for its commands and options.

_lspy_offer() {
	mapfile -t COMPREPLY < <(compgen "$@")
}

_lspy() {
	local program=$1 word=$2 before=$3 command=${COMP_WORDS[1]} names name value choices i

	if ((COMP_CWORD == 1)); then
		_lspy_offer -W "$("$program" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p')
			--help --version" -- "$word"
		return
	fi
	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i]} == -- ]]; then
			((i + 1 < COMP_CWORD)) || _lspy_offer -c -- "$word"
			return
		fi
	done

	# Bash splits --format=raw into three words.
	[[ $word != = ]] || word=
	[[ $before != = ]] || before=${COMP_WORDS[COMP_CWORD - 2]}
	while IFS=';' read -r name value choices _; do
		[[ $name != --* ]] || names+=" $name"
		[[ $name == "$before" ]] || continue
		[[ $value != PID ]] || choices=$(cd /proc && echo [0-9]*)
		if [[ $choices ]]; then
			_lspy_offer -W "$choices" -- "$word"
			return
		fi
	done < <("$program" "$command" --list-options 2>/dev/null)

	# Anything else is left to bash, which completes file names.
	[[ $word != -* ]] || _lspy_offer -W "$names" -- "$word"
}

complete -o default -F _lspy lspy
