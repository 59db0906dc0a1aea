complete --keep-order --exclusive --command kubefedctl --arguments "(KUBEFEDCTL_COMPLETE=fish kubefedctl -- (commandline --current-process --tokenize --cut-at-cursor) (commandline --current-token))"
