/* The SQL that reads a catalog. It needs no privilege, takes no lock on a user's object and writes nothing, and
 * PostgreSQL 13 to 18 accept it. The letters are those of query/catalog_build.h. Built-in objects have the OIDs below
 * 16384. */
#include "catalog/state.h"

/* The server may have any client's settings. */
const char CHECK_PREFACE_SQL[] = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;SET LOCAL statement_timeout=0;"
				 "SET LOCAL lock_timeout='1s';SET LOCAL search_path=pg_catalog,pg_temp;"
				 "SET LOCAL jit=off;";

#define ROWS_OF(table) " UNION ALL SELECT xmin FROM " table " WHERE oid>=16384"

/* A row's xmin changes with the row. Temporary tables come and go too often to count. */
const char STAMP_SQL[] =
	"SELECT concat(count(*),' ',sum(xmin::text::int8)),current_setting('server_version_num'),getdatabaseencoding(),"
	"(date_part('epoch',clock_timestamp()-statement_timestamp())*1e6)::int8 "
	"FROM (SELECT xmin FROM pg_inherits" ROWS_OF("pg_class") " AND relpersistence<>'t'" ROWS_OF(
		"pg_type") " AND typtype='d'" ROWS_OF("pg_proc") ROWS_OF("pg_trigger") ROWS_OF("pg_rewrite")
		ROWS_OF("pg_policy") ROWS_OF("pg_attrdef") ROWS_OF("pg_constraint") ROWS_OF("pg_operator")
			ROWS_OF("pg_cast") ROWS_OF("pg_opclass") ROWS_OF("pg_event_trigger") ") pgtally_catalog";

const char BUILTIN_FACTS_SQL[] =
	"SELECT 'f','=',proname,CASE provolatile WHEN 'v' THEN 'v' ELSE '' END FROM pg_proc pgtally_catalog "
	"WHERE oid<16384 "
	"UNION SELECT 'r','=',relname,'' FROM pg_class WHERE oid<16384 AND relkind IN ('r','v') "
	"UNION SELECT 't','=',typname,'' FROM pg_type WHERE oid<16384 "
	"UNION SELECT 'o','=',oprname,'' FROM pg_operator WHERE oid<16384;";

/* The objects that run code when a name is used: the row of pg_depend that they go by, the kind and the name, how they
 * use the relations that they depend on, and their stored expressions. */
static const char PARTS[] =
	"WITH pgtally_catalog(class,id,kind,name,uses,tree) AS ("
	"SELECT w.tableoid,w.oid,k,relname::text,CASE ev_type WHEN '1' THEN k ELSE 'i' END,"
	"CASE WHEN k='r' OR relkind<>'v' OR ev_type<>'1' THEN concat(ev_qual,ev_action) END "
	"FROM pg_rewrite w JOIN pg_class c ON c.oid=ev_class,"
	"unnest(CASE WHEN ev_type='1' AND relkind='v' THEN '{r,w,i}' ELSE '{w}' END::text[]) k WHERE w.oid>=16384 "
	"UNION ALL SELECT p.tableoid,p.oid,'r',relname,'r',concat(polqual,polwithcheck) "
	"FROM pg_policy p JOIN pg_class c ON c.oid=polrelid "
	"UNION ALL SELECT d.tableoid,d.oid,'i',relname,'r',adbin::text FROM pg_attrdef d JOIN pg_class c ON "
	"c.oid=adrelid "
	"UNION ALL SELECT k.tableoid,k.oid,CASE conrelid WHEN 0 THEN 't' ELSE 'w' END,coalesce(relname,typname),'r',"
	"conbin::text FROM pg_constraint k LEFT JOIN pg_class c ON c.oid=conrelid LEFT JOIN pg_type t ON "
	"t.oid=contypid "
	"WHERE contype='c' AND k.oid>=16384 "
	"UNION ALL SELECT g.tableoid,g.oid,'w',relname,'r',tgqual::text "
	"FROM pg_trigger g JOIN pg_class c ON c.oid=tgrelid WHERE NOT tgisinternal "
	"UNION ALL SELECT c.tableoid,indexrelid,'w',relname,'r',concat(indexprs,indpred) "
	"FROM pg_index JOIN pg_class c ON c.oid=indrelid WHERE coalesce(indexprs,indpred) IS NOT NULL "
	"UNION ALL SELECT c.tableoid,c.oid,'k',relname,'r',partexprs::text "
	"FROM pg_partitioned_table JOIN pg_class c ON c.oid=partrelid WHERE partexprs IS NOT NULL "
	"UNION ALL SELECT tableoid,oid,'t',typname,'r',typdefaultbin::text FROM pg_type "
	"WHERE oid>=16384 AND typtype IN ('d','r','m') "
	"UNION ALL SELECT tableoid,oid,'f',proname,'i',"
	"concat(proargdefaults,CASE prosrc WHEN '' THEN to_jsonb(p)->>'prosqlbody' END) FROM pg_proc p WHERE "
	"oid>=16384 "
	"UNION ALL SELECT tableoid,oid,'e','','r',NULL FROM pg_event_trigger),"
	"refs AS (SELECT p.*,refclassid,refobjid FROM pgtally_catalog p JOIN pg_depend ON classid=class AND objid=id),"
	"calls AS (SELECT DISTINCT class,id,kind,name,m[1]::oid AS called "
	"FROM pgtally_catalog,regexp_matches(tree,':funcid ([0-9]+)','g') m) ";

/* pg_depend leaves out built-in functions, so those come from the expressions. 2078 is set_config, whose arguments
 * matter, and 1574, 1576 and 1765 are nextval and setval. */
static const char REFERENCES[] =
	"SELECT kind,'f',name,proname::text FROM calls JOIN pg_proc f ON f.oid=called WHERE called<>2078 "
	"UNION SELECT kind,'n',name,tree FROM pgtally_catalog WHERE strpos(tree,':funcid 2078 ')>0 "
	"UNION SELECT kind,'s',name,'' FROM calls c WHERE called IN (1574,1576,1765) AND (class,id) NOT IN "
	"(SELECT class,id FROM refs JOIN pg_sequence ON seqrelid=refobjid) "
	"UNION SELECT kind,'f',name,proname FROM refs JOIN pg_proc o ON (o.tableoid,o.oid)=(refclassid,refobjid) "
	"UNION SELECT kind,'o',name,oprname FROM refs JOIN pg_operator o ON (o.tableoid,o.oid)=(refclassid,refobjid) "
	"UNION SELECT kind,'t',name,typname FROM refs JOIN pg_type o ON (o.tableoid,o.oid)=(refclassid,refobjid) "
	"UNION SELECT kind,CASE relkind WHEN 'S' THEN 's' ELSE uses END,name,relname "
	"FROM refs JOIN pg_class o ON (o.tableoid,o.oid)=(refclassid,refobjid) ";

static const char OBJECTS[] =
	"UNION SELECT 'f','=',proname,concat(CASE provolatile WHEN 'v' THEN 'v' WHEN 'i' THEN 'm' END,"
	"CASE WHEN lanispl OR lanname='sql' THEN 'u' END) FROM pg_proc p JOIN pg_language l ON l.oid=prolang "
	"WHERE p.oid>=16384 "
	"UNION SELECT 'f',CASE WHEN lanname IN ('sql','plpgsql') THEN 'b' ELSE 'x' END,proname,prosrc "
	"FROM pg_proc p JOIN pg_language l ON l.oid=prolang WHERE p.oid>=16384 AND (lanispl OR lanname='sql') "
	"UNION SELECT 'f','f',proname,'setseed' FROM pg_proc,unnest(proconfig) c WHERE starts_with(lower(c),'seed=') "
	"UNION SELECT 'r','=',relname,concat(CASE WHEN relhassubclass OR relkind='p' THEN 'p' END,"
	"CASE WHEN relrowsecurity THEN 's' END,CASE relkind WHEN 'f' THEN 'v' END) "
	"FROM pg_class WHERE oid>=16384 AND relkind IN ('r','p','v','m','f','S') "
	"UNION SELECT 'r','=',relname,'x' FROM pg_index JOIN pg_class c ON c.oid=indrelid WHERE indpred IS NOT NULL "
	"UNION SELECT 't','=',typname,'' FROM pg_type WHERE oid>=16384 "
	"UNION SELECT 't','t',a.typname,e.typname FROM pg_type a JOIN pg_type e ON e.oid=a.typelem "
	"WHERE e.oid>=16384 ";

/* Functions that run without being named: behind an operator, an aggregate or a second name for the same C code; and
 * for the values of a type, its casts and what compares them. Languages 12 and 13 are internal and C. */
static const char UNNAMED[] =
	"UNION SELECT 'o','f',oprname,proname FROM pg_operator o JOIN pg_proc p ON p.oid=oprcode WHERE o.oid>=16384 "
	"UNION SELECT 'f','f',a.proname,p.proname FROM pg_aggregate JOIN pg_proc a ON a.oid=aggfnoid "
	"JOIN pg_proc p ON p.oid IN (aggtransfn,aggfinalfn) WHERE a.oid>=16384 "
	"UNION SELECT 'f','f',a.proname,p.proname FROM pg_proc a JOIN pg_proc p USING (prolang,prosrc,prokind) "
	"WHERE a.oid>=16384 AND p.oid<16384 AND prolang=12 AND prokind='f' AND a.pronargs=p.pronargs "
	"UNION SELECT CASE WHEN t.oid IS NULL THEN '*' ELSE 'v' END,'f',coalesce(typname,''),proname FROM ("
	"SELECT castfunc,castsource,casttarget,true FROM pg_cast WHERE oid>=16384 "
	"UNION SELECT amproc,amproclefttype,amprocrighttype,false FROM pg_amproc WHERE oid>=16384 "
	"UNION SELECT oprcode,oprleft,oprright,false FROM pg_amop m JOIN pg_operator o ON o.oid=amopopr "
	"WHERE m.oid>=16384) c(called,one,other,is_cast) JOIN pg_proc p ON p.oid=called AND (is_cast OR prolang>13) "
	"LEFT JOIN pg_type t ON t.oid IN (one,other) AND t.oid>=16384 ";

/* Columns of a user's type, identity columns, partitions and children, the keys that a partition's rows must fit, and
 * foreign keys that cascade. */
static const char RELATIONS[] =
	"UNION SELECT k.kind,k.fact,relname,typname FROM pg_depend JOIN pg_class c ON "
	"(c.tableoid,c.oid)=(classid,objid) "
	"JOIN pg_type t ON (t.tableoid,t.oid)=(refclassid,refobjid),"
	"(VALUES ('r','v'),('w','t'),('t','t')) k(kind,fact) WHERE objsubid>0 AND t.oid>=16384 "
	"UNION SELECT 'i','s',c.relname,s.relname FROM pg_depend JOIN pg_class s ON (s.tableoid,s.oid)=(classid,objid) "
	"JOIN pg_class c ON c.oid=refobjid WHERE s.relkind='S' AND deptype='i' "
	"UNION SELECT k,k,p.relname,c.relname FROM pg_inherits JOIN pg_class p ON p.oid=inhparent "
	"JOIN pg_class c ON c.oid=inhrelid,unnest('{r,w,i}'::text[]) k WHERE c.relkind IN ('r','p','f') "
	"UNION SELECT k,'k',c.relname,p.relname FROM pg_class c CROSS JOIN unnest('{w,k}'::text[]) k "
	"JOIN (SELECT inhrelid,inhparent FROM pg_inherits UNION SELECT partrelid,partrelid FROM pg_partitioned_table) "
	"i "
	"ON inhrelid=c.oid JOIN pg_class p ON p.oid=inhparent AND p.relkind='p' "
	"WHERE EXISTS (SELECT FROM pg_partitioned_table WHERE partexprs IS NOT NULL) "
	"UNION SELECT 'w',CASE WHEN 'd' IN (confupdtype,confdeltype) THEN 'i' ELSE 'w' END,p.relname,c.relname "
	"FROM pg_constraint JOIN pg_class p ON p.oid=confrelid JOIN pg_class c ON c.oid=conrelid "
	"WHERE confupdtype IN ('c','n','d') OR confdeltype IN ('c','n','d')";

void put_facts_sql(struct buf *sql)
{
	buf_printf(sql, "%s%s%s%s%s", PARTS, REFERENCES, OBJECTS, UNNAMED, RELATIONS);
}
