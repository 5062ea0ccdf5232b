"""Settings: what there is (`schema`), reading the files (`reading`) and changing them (`editing`)."""
