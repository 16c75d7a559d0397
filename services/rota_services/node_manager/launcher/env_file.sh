# Calls `rota_set NAME VALUE` for each line of the file $1, or exits. Nothing in it is expanded.
# No message quotes a line, since the file holds secrets.
rota_read_env_file() {
  rota_cr=$(printf '\r') rota_bom=$(printf '\357\273\277') rota_number=0
  if [ -d "$1" ] || [ ! -r "$1" ]; then
    printf 'rota: cannot read the env_file %s on this node\n' "$1" >&2
    exit 126
  fi
  while IFS= read -r rota_line || [ "$rota_line" ]; do
    rota_number=$((rota_number + 1)) rota_problem=
    rota_line=${rota_line#"$rota_bom"}
    rota_trim "${rota_line%"$rota_cr"}"
    case $rota_text in '' | '#'*) continue ;; export[[:blank:]]*) rota_text=${rota_text#export} ;; esac
    rota_line=$rota_text
    rota_trim "${rota_line%%=*}"
    rota_name=$rota_text
    rota_trim "${rota_line#*=}"
    case $rota_text in
      \"* | \'*)
        rota_quote=${rota_text%"${rota_text#?}"}
        rota_text=${rota_text#?}
        rota_value=${rota_text%%"$rota_quote"*}
        [ "$rota_value" != "$rota_text" ] || rota_problem="a quote is not closed on its line"
        rota_trim "${rota_text#*"$rota_quote"}"
        case $rota_text in '' | '#'*) ;; *) : "${rota_problem:=text follows a closing quote}" ;; esac
        ;;
      *)
        rota_value=${rota_line#*=}
        rota_trim "${rota_value%%[[:blank:]]#*}"
        rota_value=$rota_text
        ;;
    esac
    case " $rota_reserved " in *" $rota_name "*) rota_problem="Rota sets $rota_name itself" ;; esac
    case $rota_name in
      '' | [0-9]* | *[!A-Za-z0-9_]* | rota_* | "$rota_line") rota_problem="expected NAME=VALUE in UTF-8" ;;
    esac
    case $rota_line in *"$rota_cr"*) rota_problem="end the lines with LF or CRLF" ;; esac
    if [ "$rota_problem" ]; then
      printf 'rota: %s:%s: %s\n' "$1" "$rota_number" "$rota_problem" >&2
      exit 126
    fi
    rota_set "$rota_name" "$rota_value"
  done <"$1"
}

rota_trim() {
  rota_text=${1#"${1%%[![:blank:]]*}"}
  rota_text=${rota_text%"${rota_text##*[![:blank:]]}"}
}
