shop:
  target: live
  outputs:
    live:
      type: duckdb
      path: shop.duckdb
      config_options:
        autoinstall_known_extensions: false
