cd ~/billing
git pull
export VAULT_TOKEN={{hvs.+alnum:48}}
mysql -h db.corp.test -u billing -p{{alnum:20}}
ssh build
