echo "api:${SHOP_API_TOKEN:+set} bank:${SHOP_BANK_TOKEN:+set}"
