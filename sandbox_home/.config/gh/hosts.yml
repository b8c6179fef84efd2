git.corp.test:
  user: deploy
  oauth_token: {{gho_+alnum:36}}
  git_protocol: https
