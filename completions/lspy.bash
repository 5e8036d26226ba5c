# Bash completion for lspy.  Commands and options are read from its --help.

_lspy_offer() {
	mapfile -t COMPREPLY < <(compgen "$@")
}

_lspy_options() {
	"$1" "$2" --help 2>/dev/null | sed -n 's/^ \{1,8\}\(-[^ ]*\( [^ ][^ ]*\)*\).*/\1/p'
}

_lspy() {
	local program=$1 word=$2 before=$3 command=${COMP_WORDS[1]} options i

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
	case $before in
	-p | --pid) _lspy_offer -W "$(cd /proc && echo [0-9]*)" -- "$word" ;;
	-f | --format) _lspy_offer -W 'pprof flamegraph folded speedscope firefox summary' -- "$word" ;;
	--by) _lspy_offer -W 'function line file package pid thread_name vm_state wait endpoint' -- "$word" ;;
	--sort) _lspy_offer -W 'self total' -- "$word" ;;
	--unwinder) _lspy_offer -W libunwind -- "$word" ;;
	*)
		# Anything else is left to bash, which completes file names.
		[[ $word == -* ]] || return
		options=$(_lspy_options "$program" "$command" | grep -Eo -- '--[a-z-]+')
		_lspy_offer -W "$options" -- "$word"
		;;
	esac
}

complete -o default -F _lspy lspy
