# shellcheck shell=bash
_drover_@NAME@() {
  local word=$2 before=$3 words="@WORDS@" takes_jobs="@TAKES_JOBS@" choices='' choice
  local partitions=" @PARTITION_OPTIONS@ " nodes=" @NODE_OPTIONS@ " jobs=" @JOB_OPTIONS@ "
  # Bash makes the = of --option=value a word of its own.
  [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}
  [[ $word == = ]] && word=
  if [[ $word == -* ]]; then
    choices="@OPTIONS@"
  elif [[ $partitions == *" $before "* ]]; then
    choices=$(timeout 2 sinfo -h -o %R 2>/dev/null)
  elif [[ $nodes == *" $before "* ]]; then
    choices=$(timeout 2 sinfo -h -N -o %N 2>/dev/null)
  elif [[ $jobs == *" $before "* || $takes_jobs && $before != -* ]]; then
    choices=$(timeout 2 squeue -h --me -o %F 2>/dev/null)
  elif ((COMP_CWORD == 1)); then
    choices=$words
  fi
  COMPREPLY=()
  # Not compgen, which would expand what the cluster's names hold.
  while read -r choice; do
    [[ $choice && $choice == "$word"* ]] && COMPREPLY+=("$choice")
  done <<<"${choices// /$'\n'}"
  return 0
}
complete -o bashdefault -o default -F _drover_@NAME@ @NAME@
