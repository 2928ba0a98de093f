"""What may run: rules, shell analysis, the funnel and the sandbox."""
