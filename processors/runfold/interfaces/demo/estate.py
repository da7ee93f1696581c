"""The datasets of an imaginary shop."""

from runfold.interfaces.demo.script import dataset, with_facets

SHOP, LAKE, WAREHOUSE = "postgres://shop:5432", "s3://lake", "snowflake://warehouse"
METASTORE = "hive://metastore:9083"

_ORDER = {"id": "BIGINT", "customer_id": "BIGINT", "total": "DECIMAL", "currency": "TEXT", "placed_at": "TIMESTAMP"}
_CUSTOMER = {"id": "BIGINT", "email": "TEXT", "region": "TEXT"}

SHOP_ORDERS = dataset(SHOP, "public.orders", "Orders, as the shop takes them.", "checkout", **_ORDER)
SHOP_CUSTOMERS = dataset(SHOP, "public.customers", "Customers' accounts.", "checkout", **_CUSTOMER)
RATES_API = dataset("https://rates.example.com", "v1/latest")
CLICKS_TOPIC = dataset("kafka://broker:9092", "clicks")

LANDED_ORDERS = dataset(LAKE, "landing/orders", "Hourly extracts of orders, in Parquet.", **_ORDER)
LANDED_RATES = dataset(LAKE, "landing/fx_rates")
WEB_LOGS = dataset(LAKE, "logs/web", "What the CDN served, delivered in batches.", "web")
CLICKS = dataset(LAKE, "events/clicks", "Every click, with bots removed.", "web", user="TEXT", url="TEXT")
CHURN_MODEL = dataset(LAKE, "models/churn", "Scores who is about to leave.", "ml")

SESSIONS = dataset(METASTORE, "web.sessions", "Visits, cut at 30 idle minutes.", "web", user="TEXT", clicks="INT")
SESSION_FILES = with_facets(
    dataset(LAKE, "tables/sessions"),
    symlinks={"identifiers": [{"namespace": METASTORE, "name": "web.sessions", "type": "TABLE"}]},
)

RAW_ORDERS = dataset(WAREHOUSE, "raw.orders", "Orders, loaded each hour.", **_ORDER)
RAW_CUSTOMERS = dataset(WAREHOUSE, "raw.customers", "Customers, synced by region.", **_CUSTOMER)
RAW_RATES = dataset(WAREHOUSE, "raw.fx_rates", "Exchange rates to the euro.", "finance", code="TEXT", rate="DECIMAL")
STAGED_ORDERS = dataset(WAREHOUSE, "staging.orders", "Orders without test purchases.", "analytics", **_ORDER)
FACT_ORDERS = dataset(WAREHOUSE, "marts.orders", "One row an order, in euros.", "analytics", **_ORDER)
CUSTOMERS = dataset(WAREHOUSE, "marts.customers", "One row a customer.", "analytics", **_CUSTOMER)
REVENUE = dataset(WAREHOUSE, "marts.revenue", "Revenue by day and region.", "finance", day="DATE", euros="DECIMAL")
REVENUE_REPORT = dataset(LAKE, "reports/revenue.pdf", "What finance reads each morning.", "finance")
FORECAST = dataset(WAREHOUSE, "marts.forecast", "Revenue, twelve weeks ahead.", "finance")
