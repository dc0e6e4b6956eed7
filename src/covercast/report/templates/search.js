const search = document.getElementById("search");
if (search) search.hidden = false;
search?.addEventListener("input", () => {
  const wanted = search.value.trim().toLowerCase();
  const rows = [...document.querySelectorAll("#orders tbody tr")];
  for (const row of rows) row.hidden = !row.cells[0].textContent.toLowerCase().includes(wanted);
  document.getElementById("no-match").hidden = rows.some((row) => !row.hidden);
});
