name: Bowline
description: Runs a task, or any agent, and passes only if the work meets its contracts and checks.
branding:
  icon: anchor
  color: blue
inputs:
  mode:
    description: "`verify` judges the files, or the work of `command`. `run` has Bowline's own agent do `prompt` or `task`."
    default: verify
  command:
    description: With `verify`, a shell command whose work is judged.
  prompt:
    description: With `run`, what to do.
  task:
    description: With `run`, a task file.
  model:
    description: The model, as provider/name. Give its key in `env`.
  expect:
    description: The files that must be delivered, one to a line.
  check:
    description: The commands that must pass, one to a line.
  contracts:
    description: Contracts files, one to a line.
  args:
    description: Further arguments, one to a line, such as `--max-cost=2`.
  working-directory:
    description: The folder to work in.
    default: .
outputs:
  exit-code:
    description: Bowline's exit status.
    value: ${{ steps.bowline.outputs.exit-code }}
  report:
    description: The path of the report in Markdown, which is also the step's summary.
    value: ${{ steps.bowline.outputs.report }}
  junit:
    description: The path of the verdicts in JUnit XML.
    value: ${{ steps.bowline.outputs.junit }}
runs:
  using: composite
  steps:
    # Inputs reach the script as variables, so none of them can become part of it.
    - id: bowline
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_MODE: ${{ inputs.mode }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_TASK: ${{ inputs.task }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_EXPECT: ${{ inputs.expect }}
        INPUT_CHECK: ${{ inputs.check }}
        INPUT_CONTRACTS: ${{ inputs.contracts }}
        INPUT_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/scripts/action.sh"'
