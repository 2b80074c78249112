// The commands that save and restore a persistent shell, for each shell tool.
//
// `dump` sets the variable `__desk_buffer` to the base64 of NUL-separated pairs: a key, and the
// command that recreates that part of the state. `evaluateBuffer` runs the base64 script in it.
// The value of `directory` is a path: the agent can redefine what `dump` calls, and this is the one
// part that is restored under another sandbox mode.
//
// `hideFromHistory` keeps a command out of the shell's history, which the agent can list and which
// is saved in the user's home directory. The commands contain the values of variables.

const BASH_DUMP = String.raw`__desk_buffer=$({
  printf 'options\0'; shopt -p; set +o | command -p grep -E ' (pipefail|nounset|noglob|noclobber|allexport)$'
  set +eu; unset IFS
  printf '\0directory\0%s\0umask\0' "$PWD"; umask -p
  printf '\0aliases\0'; alias -p
  for __desk_name in $(compgen -A function); do
    printf '\0function %s\0' "$__desk_name"; declare -f "$__desk_name"
  done
  for __desk_name in $(compgen -v); do
    case $__desk_name in
      BASH*|*RANDOM|SECONDS|EPOCH*|LINENO|_|PIPESTATUS|HISTCMD|FUNCNAME|DIRSTACK|PWD|SHELLOPTS|COLUMNS|LINES|IFS|PS1|PROMPT_COMMAND|__dsh_*|__desk_*) ;;
      *) printf '\0variable %s\0' "$__desk_name"; declare -p "$__desk_name" ;;
    esac
  done
} 2>/dev/null | command -p base64 | command -p tr -d '\n')`;

const PWSH_DUMP = [
  "$__desk_buffer = & {",
  `$__quote = { "'" + [Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($args[0]) + "'" };`,
  "$__pairs = @(",
  "'directory'; $PWD.Path;",
  "Get-ChildItem env: | ForEach-Object { $__key = 'env:' + $_.Name; $__key;",
  "'Set-Item -LiteralPath ' + (& $__quote $__key) + ' -Value ' + (& $__quote $_.Value) };",
  "Get-ChildItem function: | Where-Object { -not $_.Module -and $_.Name -notmatch '^(prompt|.:)$' } |",
  "ForEach-Object { 'function:' + $_.Name;",
  "'Set-Item -Path ' + (& $__quote ('function:global:' + $_.Name)) + ' -Value ' + (& $__quote $_.Definition) };",
  "Get-Variable -Scope Global | Where-Object { $_.Options -eq 'None' -and $_.Name -notmatch",
  "'^(\\W|_|__.*|args|input|foreach|switch|null|LASTEXITCODE|MyInvocation|OutputEncoding|PWD|StackTrace|PS(Bound|Command|Default|Script|Session).*)$' } |",
  "ForEach-Object { 'variable:' + $_.Name; 'Set-Variable -Scope Global -Name ' + (& $__quote $_.Name) +",
  "' -Value ([Management.Automation.PSSerializer]::Deserialize(' +",
  "(& $__quote ([Management.Automation.PSSerializer]::Serialize($_.Value))) + '))' });",
  "[Convert]::ToBase64String([Text.Encoding]::UTF8.GetBytes($__pairs -join [char]0)) }",
].join(" ");

const BASH_DELETE_HISTORY_ENTRY =
  `builtin history -d "$(builtin history 1 | { IFS=' ' read -r index _; echo "$index"; })" || :`;

// An entry is added after its command, so each command deletes those before it.
const PWSH_DELETE_HISTORY_ENTRIES =
  "if (Get-Module PSReadLine) { Set-PSReadLineOption -HistorySaveStyle SaveNothing }; " +
  "Clear-History -CommandLine '*__desk_*'";

const quoteForBash = (text) => `'${text.replaceAll("'", "'\\''")}'`;
const quoteForPwsh = (text) => `'${text.replace(/['\u2018-\u201B]/g, "$&$&")}'`;

export const DIALECTS = {
  bash: {
    // Under `set -x`, the trace on standard error would push the output over the tool's limit.
    hideFromHistory: (command) => `{ ${BASH_DELETE_HISTORY_ENTRY}; ${command}; } 2>/dev/null`,
    changeDirectory: (path) => `cd -- ${quoteForBash(path)}`,
    dump: BASH_DUMP,
    printBuffer: (start, length) =>
      `printf '<%s:%s>\\n' "\${#__desk_buffer}" "\${__desk_buffer:${start}:${length}}"`,
    writeBuffer: (text, isFirst) => `__desk_buffer${isFirst ? "" : "+"}=${text}`,
    evaluateBuffer: 'eval "$(command -p base64 --decode <<<"$__desk_buffer")"',
    clearBuffer: "unset __desk_buffer",
    printJobs: `printf '<%s>\\n' "$(jobs -rp)"`,
    unset: (key) => key.replace(/^variable /, "unset -v ").replace(/^function /, "unset -f "),
  },
  pwsh: {
    hideFromHistory: (command) => `${PWSH_DELETE_HISTORY_ENTRIES}; ${command}`,
    changeDirectory: (path) => `Set-Location -LiteralPath ${quoteForPwsh(path)}`,
    dump: PWSH_DUMP,
    printBuffer: (start, length) =>
      `'<' + $__desk_buffer.Length + ':' + $__desk_buffer.Substring(${start}, ` +
      `[Math]::Min(${length}, $__desk_buffer.Length - ${start})) + '>'`,
    writeBuffer: (text, isFirst) => `$__desk_buffer ${isFirst ? "" : "+"}= '${text}'`,
    evaluateBuffer:
      "Invoke-Expression ([Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($__desk_buffer)))",
    clearBuffer: "Remove-Variable __desk_buffer",
    printJobs: "'<' + ((Get-Job | Where-Object State -eq Running).Id -join ' ') + '>'",
    unset: (key) => `Remove-Item -LiteralPath ${quoteForPwsh(key)}`,
  },
};
