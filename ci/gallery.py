"""Draw the manual's figures: the notebooks, with their data cell swapped for the real files."""

import os
import re
from pathlib import Path

import matplotlib.pyplot as plt

import xcausal

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ["XCAUSAL_DATA"])
DATA_CELL = re.compile(r'^# %% tags=\["data"\]\n.*?(?=^# %%)', re.MULTILINE | re.DOTALL)
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
IMPORTS = "import pandas as pd, xarray as xr, shapely\n"

# For each notebook: the figures to keep, and its real data, if there are any.
NOTEBOOKS = {
    "1_vegetation_drivers": (
        ["maps", "drivers"],
        """
ds = xr.open_dataset(DATA / "netherlands_ndvi_climate.nc")
target, temperature = "ndvi", "tas"
""",
    ),
    "2_basins": (
        ["graphs"],
        """
caravan = xr.open_dataset(DATA / "caravan_basins.nc").sel(date=slice("2001", "2008"))
caravan = caravan.rename(
    temperature_2m_mean="temp", total_precipitation_sum="rain", streamflow="flow",
    volumetric_soil_water_layer_1_mean="soil", snow_depth_water_equivalent_mean="snow",
)
# These are basin means already: each becomes a field around its gauge, to be averaged again.
basin = "lamah_1145"
gauge = caravan.sel(basin=basin)
lat, lon = float(gauge.lat), float(gauge.lon)
around = {"lat": [lat - 0.5, lat + 0.5], "lon": [lon - 0.5, lon + 0.5]}
fields = gauge.reset_coords(drop=True).expand_dims(around)
era5, gleam = fields[["temp", "rain", "snow"]], fields[["soil", "flow"]]
circle = shapely.Point(lon, lat).buffer(0.2)
outlines = geopandas.GeoDataFrame({"name": [basin]}, geometry=[circle], crs=4326)
names, snow = "name", "snow"
""",
    ),
    "3_flux_tower": (
        ["graphs", "strengths"],
        """
table = pd.read_csv(DATA / "tables/majadas_daily.csv")
variables, radiation = ["PPFD", "Tair", "VPD", "H", "LE", "NEE"], "PPFD"
""",
    ),
    "4_algal_bloom": (["diagram"], None),
    "5_el_nino": (
        ["maps", "footprint"],
        """
sst = xr.open_dataset(DATA / "pacific_sst.nc").sst
rain = xr.open_dataset(DATA / "australia_rain.nc").precip
""",
    ),
    "6_false_positives": (["rates"], None),
}


def save(figure: plt.Figure, name: str) -> None:
    figure.savefig(ROOT / "docs" / "figures" / f"{name}.png", dpi=110)


if __name__ == "__main__":
    globe = xcausal.synthetic.vegetation(resolution=1, lazy=False)
    save(globe.causal.pcmci("ndvi", where=globe.temp > 0).causal.plot.driver_map(), "driver_map")
    # The graphs that the page on comparing methods draws.
    page = (ROOT / "docs" / "comparing.md").read_text(encoding="utf-8")
    (block,) = (code for code in BLOCK.findall(page) if "snowmelt()" in code)
    exec(block, {"xcausal": xcausal})
    save(plt.gcf(), "method-graphs")
    for notebook, (figures, real) in NOTEBOOKS.items():
        source = (ROOT / "examples" / f"{notebook}.py").read_text(encoding="utf-8")
        names = {"DATA": DATA}
        exec(source if real is None else DATA_CELL.sub(IMPORTS + real, source), names)
        for name in figures:
            save(names[name], f"{notebook[2:]}_{name}")
        plt.close("all")
