name: truerun
description: Runs a model agent, and fails the step unless the run really completed
branding:
  icon: check-circle
  color: green

inputs:
  prompt:
    description: The task, or the arguments of a command
  model:
    description: PROVIDER/MODEL. Give the provider's key in the step's env
  wrap:
    description: Another agent to run in place of ours, such as claude -p. The prompt becomes its last argument
  command:
    description: A template to run, such as review
  dir:
    description: The workspace
  allow:
    description: Rules to allow, one on each line
  deny:
    description: Rules to deny, one on each line
  sandbox:
    description: on, the default, or off for a runner that cannot give one, such as macOS
  timeout:
    description: A limit for the whole run, such as 10m
  args:
    description: More arguments of truerun run or wrap, one on each line, such as --max-cost=2
  events:
    description: Where to write the events. By default, a new file in the runner's temporary folder

outputs:
  reason:
    description: completed, or why not
    value: ${{ steps.run.outputs.reason }}
  exit-code:
    description: The run's exit code
    value: ${{ steps.run.outputs.exit-code }}
  retryable:
    description: true if running it again may work
    value: ${{ steps.run.outputs.retryable }}
  side-effects:
    description: true if running it again could repeat an edit or a command
    value: ${{ steps.run.outputs.side-effects }}
  text:
    description: The answer, or the JSON result under an output schema
    value: ${{ steps.run.outputs.text }}
  cost:
    description: US dollars, or empty if unknown
    value: ${{ steps.run.outputs.cost }}
  events:
    description: The file that holds the events
    value: ${{ steps.run.outputs.events }}

runs:
  using: composite
  steps:
    - name: Build truerun
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        if [ ! -e dist/bin/truerun ]; then
          # The step's env holds the provider's key, so no dependency gets to run a script.
          npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error
          npm run build > /dev/null
          mkdir dist/bin
          ln -s ../truerun.cjs dist/bin/truerun
        fi
        echo "$PWD/dist/bin" >> "$GITHUB_PATH"

    - name: Prepare the sandbox
      shell: bash
      env:
        INPUT_SANDBOX: ${{ inputs.sandbox }}
      run: |
        if [ "${INPUT_SANDBOX:-${TRUERUN_SANDBOX:-on}}" != off ]; then bash "$GITHUB_ACTION_PATH/.ci/prepare-sandbox"; fi

    - name: Run truerun
      id: run
      shell: bash
      # Inputs reach the script through variables alone, so nothing in them is ever read as shell.
      env:
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_WRAP: ${{ inputs.wrap }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_DIR: ${{ inputs.dir }}
        INPUT_ALLOW: ${{ inputs.allow }}
        INPUT_DENY: ${{ inputs.deny }}
        INPUT_SANDBOX: ${{ inputs.sandbox }}
        INPUT_TIMEOUT: ${{ inputs.timeout }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_EVENTS: ${{ inputs.events }}
      run: |
        args=(--no-stdin)
        add() {
          while read -r line; do
            line=${line%$'\r'}
            if [ -n "$line" ]; then args+=("$1$line"); fi
          done <<< "$2"
        }
        add --model= "$INPUT_MODEL"
        add --command= "$INPUT_COMMAND"
        add --dir= "$INPUT_DIR"
        add --allow= "$INPUT_ALLOW"
        add --deny= "$INPUT_DENY"
        add --sandbox= "$INPUT_SANDBOX"
        add --timeout= "$INPUT_TIMEOUT"
        add '' "$INPUT_ARGS"

        # truerun refuses two events files, so one that args names takes the place of the default.
        events=$INPUT_EVENTS
        previous=
        for arg in "${args[@]}"; do
          if [[ $previous == --events ]]; then events=${events:-$arg}; fi
          if [[ $arg == --events=* ]]; then events=${events:-${arg#--events=}}; fi
          previous=$arg
        done
        events=${events:-$(mktemp -d "$RUNNER_TEMP/truerun.XXXXXX")/events.ndjson}
        if [[ $events == *[$'\r\n']* ]]; then
          echo '::error title=truerun::The events input must be one line.'
          exit 2
        fi
        echo "events=$events" >> "$GITHUB_OUTPUT"

        verb=run
        words=("$INPUT_PROMPT")
        if [ -n "$INPUT_WRAP" ]; then
          # xargs splits words and obeys quotes as a shell does, but expands nothing.
          split() { xargs printf '%s\0' <<< "${INPUT_WRAP//$'\r'/}"; }
          if ! split > /dev/null; then
            echo '::error title=truerun::The wrap input has a quote that is not closed on its line.'
            exit 2
          fi
          verb=wrap
          words=()
          while IFS= read -r -d '' word; do words+=("$word"); done < <(split)
          if [ -n "$INPUT_PROMPT" ]; then words+=("$INPUT_PROMPT"); fi
        fi

        # With exec, the signal of a cancelled job reaches the run.
        TRUERUN_STEP_OUTPUTS=$GITHUB_OUTPUT exec truerun "$verb" --events="$events" "${args[@]}" -- "${words[@]}"
