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
  check:
    description: Commands that must pass on the final files, one on each line, such as npm test
  patch:
    description: Where to write the agent's changes, for git apply
  setup:
    description: Commands to run before the agent, one on each line, such as npm ci
  checkout:
    description: Work in a private checkout of this commit, such as HEAD
  attempts:
    description: How many runs to make at most. Another follows only after exit code 75 with no side effects. The default is 1
  sarif:
    description: Where the review command writes its findings, as SARIF
  fail-on:
    description: Fail a review that has a finding this severe. It is error, warning or note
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
  cache:
    description: false to build truerun in each job. By default the build is kept in the repository's Actions cache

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
    - name: Name the build
      id: build
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        # tail puts each file's name before its text. The build holds ripgrep, which depends on the runner.
        key=$(find action.yml ./*.json ./*.ts src -type f -print0 | LC_ALL=C sort -z | xargs -0 tail -n +1 | node -p '
          const source = crypto.createHash("sha256").update(fs.readFileSync(0)).digest("hex").slice(0, 32);
          ["truerun", process.platform, process.arch, source].join("-")')
        echo "key=$key" >> "$GITHUB_OUTPUT"
        echo "folder=$RUNNER_TEMP/$key" >> "$GITHUB_OUTPUT"
        if [ ! -e "$RUNNER_TEMP/$key/bin/truerun" ]; then echo missing=true >> "$GITHUB_OUTPUT"; fi
        echo "$RUNNER_TEMP/$key/bin" >> "$GITHUB_PATH"

    - name: Restore the build
      id: restore
      if: steps.build.outputs.missing && inputs.cache != 'false'
      uses: actions/cache/restore@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        key: ${{ steps.build.outputs.key }}
        path: ${{ steps.build.outputs.folder }}

    - name: Build truerun
      if: steps.build.outputs.missing && steps.restore.outputs.cache-hit != 'true'
      shell: bash
      env:
        FOLDER: ${{ steps.build.outputs.folder }}
      run: |
        cd "$GITHUB_ACTION_PATH"
        sh .ci/install-for-build
        npm run --silent build:code
        # A restore that failed may have left a part of the build.
        rm -rf "$FOLDER"
        mkdir -p "$FOLDER/bin" "$FOLDER/node_modules"
        cp -R package.json dist "$FOLDER"
        cp -R node_modules/@vscode "$FOLDER/node_modules"
        ln -s ../dist/truerun.cjs "$FOLDER/bin/truerun"

    # This comes before the run, so that nothing an agent does can reach later jobs through the saved files.
    - name: Save the build
      if: steps.build.outputs.missing && steps.restore.outputs.cache-hit != 'true' && inputs.cache != 'false'
      uses: actions/cache/save@cdf6c1fa76f9f475f3d7449005a359c84ca0f306 # v5.0.3
      with:
        key: ${{ steps.build.outputs.key }}
        path: ${{ steps.build.outputs.folder }}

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
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_PATCH: ${{ inputs.patch }}
        INPUT_SETUP: ${{ inputs.setup }}
        INPUT_CHECKOUT: ${{ inputs.checkout }}
        INPUT_SARIF: ${{ inputs.sarif }}
        INPUT_FAIL_ON: ${{ inputs.fail-on }}
        INPUT_ATTEMPTS: ${{ inputs.attempts }}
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
        add --check= "$INPUT_CHECK"
        add --patch= "$INPUT_PATCH"
        add --setup= "$INPUT_SETUP"
        add --checkout= "$INPUT_CHECKOUT"
        add --sarif= "$INPUT_SARIF"
        add --fail-on= "$INPUT_FAIL_ON"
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

        run=(truerun "$verb" --events="$events" "${args[@]}" -- "${words[@]}")
        attempts=${INPUT_ATTEMPTS:-1}
        if [[ ! $attempts =~ ^([1-9]|10)$ ]]; then
          echo '::error title=truerun::The attempts input must be a number from 1 to 10.'
          exit 2
        fi

        # The signal of a cancelled job must reach the run: through the trap, or through exec in the last attempt.
        for ((attempt = 1; attempt < attempts; attempt++)); do
          outputs=$(mktemp "$RUNNER_TEMP/truerun.XXXXXX")
          TRUERUN_STEP_OUTPUTS=$outputs "${run[@]}" &
          trap 'cancelled=true; kill -TERM $!' INT TERM
          cancelled=false code=0
          wait $! || code=$?
          if $cancelled; then wait $! || true; fi
          # Our own outputs come before the model's text, so the first match is ours.
          effects=$(sed -n '/^side-effects<</{n;p;q;}' "$outputs")
          if $cancelled || [[ $code != 75 || $effects != false ]]; then
            cat "$outputs" >> "$GITHUB_OUTPUT"
            exit "$code"
          fi
          trap - INT TERM
          # A continued session would refuse to replace the failed attempt's patch.
          if [ -n "$INPUT_PATCH" ]; then rm -f -- "$INPUT_PATCH"; fi
          echo "Attempt $attempt of $attempts ended in a temporary failure with no side effects. Running again."
        done
        TRUERUN_STEP_OUTPUTS=$GITHUB_OUTPUT exec "${run[@]}"
