models:
  - name: paid
    columns:
      - name: id
        data_tests: [unique]
  - name: revenue
    columns:
      - name: total
        data_tests: [not_null]
