# Copy this to .github/workflows, and put the repository that you install Bowline from in `uses`.
name: Fix the tests
on: workflow_dispatch
permissions:
  contents: write
jobs:
  fix:
    runs-on: ubuntu-22.04
    steps:
      - uses: actions/checkout@v4
      - uses: OWNER/bowline@COMMIT
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          mode: run
          task: task.toml
          args: |
            --must-fail-first
            --branch=fix-${{ github.run_id }}
      - run: git push origin HEAD
