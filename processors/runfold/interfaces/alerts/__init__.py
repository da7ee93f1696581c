"""`runfold notify`: rules that send changes to webhooks, chat and e-mail."""
