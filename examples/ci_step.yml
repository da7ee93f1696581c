# A GitHub Actions workflow that publishes a report only once its data is fit to use.
# Any exit code but 0 fails the step, so nothing is published while Runfold cannot tell.
name: Publish the revenue report
on: workflow_dispatch
jobs:
  publish:
    runs-on: self-hosted # With Runfold installed, and a route to the server.
    env:
      RUNFOLD_URL: ${{ vars.RUNFOLD_URL }}
      RUNFOLD_READ_TOKEN: ${{ secrets.RUNFOLD_READ_TOKEN }}
    steps:
      - uses: actions/checkout@v4
      - name: Wait for the data
        run: runfold check postgres://db:5432 public.orders --upstream --wait 30m
      - name: Say why not
        if: failure()
        run: runfold why postgres://db:5432 public.orders
      - name: Publish
        run: make publish
